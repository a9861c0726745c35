// Compiles a CUDA program, or takes it from the cache if nothing that went into it has changed.
//
// An entry is keyed by the compilers, the flags, the working directory and the environment that
// compilers read, and holds the list of files that nvcc read. It is used only if their contents are
// the same, and no new header has come to hide one of them. Builds that the list cannot vouch for
// are not cached: several sources, flags that may name other inputs, and code that asks the time.
#pragma once

#include <filesystem>
#include <vector>

#include "toolchain/compiler.hpp"

namespace lanewise::target {

// $LANEWISE_CACHE, or lanewise under $XDG_CACHE_HOME or ~/.cache. Empty if there is none.
std::filesystem::path default_cache_directory();

// With an empty `cache`, or one that cannot be used, this just compiles.
void build_program(const std::vector<std::filesystem::path>& sources,
                   const std::filesystem::path& executable, toolchain::CompileOptions options,
                   const std::filesystem::path& cache);

}  // namespace lanewise::target
