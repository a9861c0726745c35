// Small jobs on text: cutting it up, and spelling numbers for people.
#pragma once

#include <charconv>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace lanewise {

// Without white space at either end.
std::string_view trim(std::string_view text);

// The pieces between separators, empty ones too; none for empty text.
std::vector<std::string_view> split(std::string_view text, char separator);

std::string join(std::span<const std::string> pieces, std::string_view separator);

// Only ASCII letters change, whatever the locale.
std::string lower_case(std::string_view text);

// An ASCII letter or digit, or an underscore.
bool is_word_character(char letter);

// Whether the whole of `text` is a number that fits `value`.
template <class Number>
bool parse_number(std::string_view text, Number& value) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end();
}

// "1,234,567".
std::string with_commas(std::uint64_t number);

// "9,999", "12.3 k", "1.23 M".
std::string abbreviated(std::uint64_t number);

// "37%", "0.4%" or "<0.1%". Only 0 is "0%", and only 1 is "100%".
std::string percent(double fraction);

// "1 launch", "2,000 launches". Without `plural`, an s is added.
std::string counted(std::uint64_t number, std::string_view singular, std::string_view plural = {});

}  // namespace lanewise
