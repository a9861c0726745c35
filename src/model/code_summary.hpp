// What ptxas alone tells of a kernel's machine code, without the time that disassembling it takes.
#pragma once

#include <cstdint>

#include "ptx/module.hpp"

namespace lanewise::model {

struct CodeSummary {
  std::uint64_t hash = 0;  // equal for equal code; not MachineKernel::code_hash
  std::uint32_t registers = 0;
};

// It shares its cache, and its errors, with `compile`.
CodeSummary summarize(const ptx::Module& module, ptx::FunctionId kernel,
                      std::uint32_t architecture);

}  // namespace lanewise::model
