#include "support/toml_text.hpp"

#include <fmt/core.h>

#include "support/error.hpp"
#include "support/text.hpp"

namespace lanewise {
namespace {

constexpr std::size_t kMaxKeyParts = 256;

// The TOML library recurses once for each part of a dotted key, without a limit.
void refuse_deep_keys(std::string_view text, const std::string& file) {
  std::uint32_t number = 0;
  for (const std::string_view line : split(text, '\n')) {
    ++number;
    std::size_t dots = 0;
    for (const char letter : line) {
      dots = letter == ',' || letter == '=' ? 0 : dots + (letter == '.' ? 1 : 0);
      if (dots <= kMaxKeyParts) continue;
      throw InputError({file, number}, fmt::format("a key has over {} parts", kMaxKeyParts));
    }
  }
}

std::string with_plain_spaces(std::string_view text) {
  std::string plain;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool no_break = text.substr(at, 2) == "\xC2\xA0";
    plain += no_break ? ' ' : text[at];
    at += no_break ? 1 : 0;
  }
  return plain;
}

}  // namespace

std::string prepared_toml(std::string_view text, const std::string& file) {
  refuse_deep_keys(text, file);
  return with_plain_spaces(text);
}

}  // namespace lanewise
