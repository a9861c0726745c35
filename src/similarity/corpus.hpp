// Reads the kernels of many files, in parallel. What cannot be read is named and passed over.
#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <vector>

#include "similarity/kernel.hpp"
#include "support/error.hpp"
#include "toolchain/machine_code.hpp"

namespace lanewise::similarity {

enum class CodeChoice : std::uint8_t {
  as_given,  // SASS where a unit has a cubin, and otherwise PTX
  ptx,
  sass,  // ptxas makes it where there is only PTX
};

struct CorpusOptions {
  CodeChoice code = CodeChoice::as_given;
  // Of a unit's builds, the one closest to this is read, as toolchain::choose_image picks it.
  std::uint32_t preferred_architecture = 80;
  // If there are any, each file is read once for each, and only exact matches count.
  std::vector<std::uint32_t> architectures;
  std::vector<std::string> nvcc_flags;
  toolchain::KernelChoice wanted;  // called from several threads; empty for all kernels
  bool keep_bodies = true;         // only matching needs them
  std::function<void(std::size_t done, std::size_t total)> progress;  // one call at a time
  unsigned threads = 0;                                               // 0 for one on each core
};

struct Corpus {
  // File by file. A kernel that several units of a file define alike is there once.
  std::vector<Kernel> kernels;
  // For each kernel, a number for the reading that gave it: a file is read once for each
  // architecture.
  std::vector<std::size_t> builds;
  std::vector<InputError> skipped;
};

// A profile gives PTX with counted frequencies, whatever `code` and the architectures say.
Corpus read_corpus(std::span<const std::filesystem::path> files, const CorpusOptions& options);

}  // namespace lanewise::similarity
