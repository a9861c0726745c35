// Text in a CSV file.
#pragma once

#include <string>
#include <string_view>

namespace lanewise::report {

// Quoted as RFC 4180 says. Text that a spreadsheet would run as a formula gets an apostrophe in
// front, so this is not for numbers.
inline std::string csv_field(std::string_view text) {
  std::string field = text.find_first_of("=+-@\t\r") == 0 ? "'" : "";
  if (text.find_first_of(",;\"\t\r\n") == std::string_view::npos) return field.append(text);
  for (const char letter : text) field.append(letter == '"' ? 2 : 1, letter);
  return '"' + field + '"';
}

}  // namespace lanewise::report
