// What is done to a TOML file's text before the library parses it.
#pragma once

#include <string>
#include <string_view>

namespace lanewise {

// The text with plain spaces for the no-break ones of a web page. Throws InputError for a key so
// deep that the library would overflow the stack.
std::string prepared_toml(std::string_view text, const std::string& file);

}  // namespace lanewise
