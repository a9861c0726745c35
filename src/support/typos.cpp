#include "support/typos.hpp"

#include <fmt/core.h>
#include <unicode/uchar.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <array>

#include "support/text.hpp"

namespace lanewise {
namespace {

constexpr UChar32 kLastAscii = 0x7F;
constexpr UChar32 kReplacement = 0xFFFD;

// Null for a character that looks like what it is.
const char* fix_for(UChar32 character) {
  if (character == kReplacement) return "save the file as UTF-8";
  if (u_isUWhiteSpace(character) != 0) return "type a plain space in its place, or delete it";
  if (u_hasBinaryProperty(character, UCHAR_DEFAULT_IGNORABLE_CODE_POINT) != 0) return "delete it";
  if (u_hasBinaryProperty(character, UCHAR_QUOTATION_MARK) != 0) return "type a straight quote";
  if (u_hasBinaryProperty(character, UCHAR_DASH) != 0) return "type a plain - in its place";
  if (u_isdigit(character) != 0) return "type the digits 0 to 9";
  return u_charType(character) == U_MATH_SYMBOL ? "write it in ASCII, as * or <= is" : nullptr;
}

std::string name_of(UChar32 character) {
  if (character == kReplacement) return "a byte that is not UTF-8";
  std::array<char, 128> buffer{};
  UErrorCode status = U_ZERO_ERROR;
  u_charName(character, U_EXTENDED_CHAR_NAME, buffer.data(), buffer.size() - 1, &status);
  return fmt::format("U+{:04X} ({})", character, lower_case(buffer.data()));
}

bool within(std::string_view a, std::string_view b, int slips) {
  const std::size_t same = std::ranges::mismatch(a, b).in1 - a.begin();
  a.remove_prefix(same);
  b.remove_prefix(same);
  if (a.empty() || b.empty()) return std::ssize(a) + std::ssize(b) <= slips;
  if (slips-- == 0) return false;
  const bool swapped = a.size() > 1 && b.size() > 1 && a[0] == b[1] && a[1] == b[0];
  return within(a.substr(1), b.substr(1), slips) || within(a.substr(1), b, slips) ||
         within(a, b.substr(1), slips) || (swapped && within(a.substr(2), b.substr(2), slips));
}

}  // namespace

std::optional<OddCharacter> find_odd_character(std::string_view text) {
  if (std::ranges::all_of(text, [](unsigned char byte) { return byte <= kLastAscii; })) return {};
  const icu::UnicodeString characters = icu::UnicodeString::fromUTF8(text);
  std::size_t column = 1;
  for (int at = 0; at < characters.length(); at = characters.moveIndex32(at, 1), ++column) {
    const UChar32 character = characters.char32At(at);
    const char* fix = character > kLastAscii ? fix_for(character) : nullptr;
    if (fix != nullptr)
      return OddCharacter{column, name_of(character), fix, u_isdigit(character) != 0};
  }
  return std::nullopt;
}

std::string folded(std::string_view word) {
  std::string result = lower_case(word);
  std::erase_if(result, [](char letter) { return letter == '_' || !is_word_character(letter); });
  return result;
}

bool resembles(std::string_view word, std::string_view known) {
  const std::string plain = folded(known);
  return within(folded(word), plain, plain.size() >= 8 ? 2 : plain.size() > 3 ? 1 : 0);
}

}  // namespace lanewise
