// Compiles a kernel's source to PTX, or takes the PTX from the cache.
//
// The PTX is kept under the preprocessed text, so values of macros that the source does not look at
// share one compilation. A second entry leads from the flags and the files' contents to that text,
// which saves preprocessing it again.
#pragma once

#include <filesystem>

#include "toolchain/loader.hpp"

namespace lanewise::target {

// `#pragma unroll N` takes N from a -D flag, as it does under NVRTC, for which tuners' kernels are
// written; nvcc alone refuses it. -maxrregcount is written into the PTX. May be called from several
// threads. Throws InputError.
toolchain::PtxText build_ptx(const std::filesystem::path& source,
                             const toolchain::CompileOptions& options);

}  // namespace lanewise::target
