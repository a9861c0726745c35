#include "toolchain/bytes.hpp"

#include <fmt/core.h>

#include "support/error.hpp"

namespace lanewise::toolchain {

std::string_view Bytes::string(std::uint64_t offset, std::string_view what) const {
  const std::size_t end = data_.find('\0', offset);
  if (end == std::string_view::npos) fail_past_end(what);
  return data_.substr(offset, end - offset);
}

void Bytes::fail(std::string_view cause) const {
  throw InputError({std::string(name_)}, fmt::format("truncated or damaged: {}", cause),
                   "build the file or copy it again");
}

void Bytes::fail_past_end(std::string_view what) const {
  fail(fmt::format("{} is out of bounds", what));
}

}  // namespace lanewise::toolchain
