// What every JSON document of Lanewise's has in common.
#pragma once

#include <filesystem>
#include <string>

#include "support/json.hpp"

namespace lanewise::report {

// An object that holds "schema", for a command to add its keys to.
Json new_document();

// An object that holds a kernel's "name" and "demangled".
Json named_kernel(const std::string& symbol);

// Writes atomically. The path "-" is standard output.
void write_document(const std::filesystem::path& path, const Json& document);

}  // namespace lanewise::report
