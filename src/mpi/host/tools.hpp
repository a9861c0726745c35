// The optional programs and libraries behind `lanewise mpi`.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace lanewise::mpi {

// A file of lib/lanewise/mpi. If it is not there, the InputError says what to install.
std::filesystem::path tool(const std::string& name);

// Runs the whole-program compiler, and returns what it prints. Its warnings go to standard error.
std::string run_compiler(std::vector<std::string> arguments, bool show_warnings = false);

}  // namespace lanewise::mpi
