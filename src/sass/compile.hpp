// A kernel as ptxas compiles it for one architecture, with each instruction tied to its PTX.
//
// Both functions may be called from several threads. They throw InputError if ptxas refuses the
// kernel, naming the instruction that the architecture lacks if that is the reason.
#pragma once

#include <memory>

#include "sass/listing.hpp"

namespace lanewise::sass {

// A process keeps the kernels that it used last, up to so many instructions of some 500 bytes.
inline constexpr std::size_t kRememberedInstructions = 200'000;

struct Compiled {
  Kernel kernel;
  Resources resources;
  std::string key;  // equal if the PTX, its places and the architecture are
};

// Equal requests share one result, and the tools' outputs are cached on disk.
std::shared_ptr<const Compiled> compile(const ptx::Module& module, ptx::FunctionId kernel,
                                        std::uint32_t architecture);

// What ptxas alone tells, without the time that disassembling takes.
Resources resources_of(const ptx::Module& module, ptx::FunctionId kernel,
                       std::uint32_t architecture);

}  // namespace lanewise::sass
