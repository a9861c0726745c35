// Self-contained HTML pages. A page is a command's JSON document, the shared style, and the scripts
// in assets/ that draw it. They put its strings into the page as text, never as markup.
#pragma once

#include <filesystem>
#include <span>
#include <string_view>

#include "support/json.hpp"

namespace lanewise::report {

// `kind` names a folder of assets/, whose scripts define the function `kind`_page. The page parses
// each of `parts` only when it is shown. Writes atomically; the path "-" is standard output.
void write_page(const std::filesystem::path& path, std::string_view kind, const Json& document,
                std::span<const Json> parts = {});

}  // namespace lanewise::report
