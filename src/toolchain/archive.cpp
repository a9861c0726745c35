#include "toolchain/archive.hpp"

#include <ar.h>

#include <charconv>
#include <optional>

#include "support/error.hpp"
#include "toolchain/bytes.hpp"

namespace lanewise::toolchain {
namespace {

constexpr std::string_view kThinMagic = "!<thin>\n";

std::optional<std::uint64_t> leading_number(std::string_view field) {
  std::uint64_t value = 0;
  const auto result = std::from_chars(field.data(), field.data() + field.size(), value);
  return result.ec == std::errc() ? std::optional(value) : std::nullopt;
}

// "name/" stands in the header, or "/123" there points into the member called "//".
std::string_view member_name(std::string_view field, std::string_view long_names) {
  if (field.starts_with('/')) {
    const std::optional<std::uint64_t> offset = leading_number(field.substr(1));
    if (!offset || *offset >= long_names.size()) return {};
    field = long_names.substr(*offset);
    return field.substr(0, field.find("/\n"));
  }
  return field.substr(0, field.find('/'));
}

}  // namespace

bool is_archive(std::string_view bytes) {
  return bytes.starts_with(ARMAG) || bytes.starts_with(kThinMagic);
}

std::vector<ArchiveMember> read_archive(std::string_view bytes, const std::string& name) {
  if (bytes.starts_with(kThinMagic)) {
    throw InputError({name}, "a thin archive only names its members",
                     "give the object files themselves");
  }
  const Bytes archive(bytes, name);
  std::vector<ArchiveMember> members;
  std::string_view long_names;
  for (std::uint64_t at = SARMAG; at < archive.size();) {
    const std::string_view header = archive.slice(at, sizeof(ar_hdr), "a member's header").view();
    const std::string_view field = header.substr(0, sizeof(ar_hdr::ar_name));
    const std::optional<std::uint64_t> size =
        leading_number(header.substr(offsetof(ar_hdr, ar_size), sizeof(ar_hdr::ar_size)));
    if (!size || !header.ends_with(ARFMAG)) archive.fail("a member's header is malformed");
    const std::string_view contents = archive.slice(at + header.size(), *size, "a member").view();
    if (field.starts_with("//")) {
      long_names = contents;
    } else if (!field.starts_with("/ ") && !field.starts_with("/SYM64/")) {
      members.push_back({member_name(field, long_names), contents});
    }
    at += header.size() + *size + *size % 2;
  }
  return members;
}

}  // namespace lanewise::toolchain
