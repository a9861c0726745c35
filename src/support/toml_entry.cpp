#include "support/toml_entry.hpp"

#include <fmt/core.h>

#include "support/text.hpp"
#include "support/typos.hpp"

namespace lanewise {
namespace {

constexpr std::size_t kMaxKeyParts = 256;
constexpr std::size_t kQuotedBytes = 100;

// The TOML library recurses once for each part of a dotted key, without a limit.
void refuse_deep_keys(std::string_view line, const Location& where) {
  std::size_t dots = 0;
  for (const char letter : line) {
    dots = letter == ',' || letter == '=' ? 0 : dots + (letter == '.' ? 1 : 0);
    if (dots <= kMaxKeyParts) continue;
    throw InputError(where, fmt::format("a key has over {} parts", kMaxKeyParts));
  }
}

std::string_view before_comment(std::string_view line) { return line.substr(0, line.find('#')); }

}  // namespace

void check_toml_text(std::string_view text, const std::string& file) {
  Location where{file};
  for (const std::string_view line : split(text, '\n')) {
    ++where.line;
    refuse_deep_keys(line, where);
    if (before_comment(line).find(kInvalidByte) == std::string_view::npos) continue;
    throw InputError(where, "this line has a byte that is not UTF-8", "save the file as UTF-8");
  }
}

InputError toml_error(std::string_view text, const Location& where, std::string_view description,
                      std::string_view kind) {
  const std::vector<std::string_view> lines = split(text, '\n');
  const std::string_view line =
      where.line >= 1 && where.line <= lines.size() ? lines[where.line - 1] : "";
  if (const auto odd = find_odd_character(before_comment(line))) {
    return {where, fmt::format("column {} has {}", odd->column, odd->name), odd->fix};
  }
  return {where, std::string(description),
          fmt::format("{} is TOML, with text and expressions in quotes; the line reads: {}", kind,
                      trim(line).substr(0, kQuotedBytes))};
}

}  // namespace lanewise
