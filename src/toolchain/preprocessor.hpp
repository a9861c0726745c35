// The text that nvcc's device compiler is given, which takes a small part of a compilation to get.
#pragma once

#include <filesystem>
#include <string>

#include "toolchain/compiler.hpp"

namespace lanewise::toolchain {

// With line markers. A failure is an InputError that quotes nvcc.
std::string preprocess(const std::filesystem::path& source, const CompileOptions& options);

}  // namespace lanewise::toolchain
