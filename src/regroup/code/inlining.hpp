// Copies the bodies of called functions into a kernel, so that a rewrite need look at one function.
#pragma once

#include <compare>
#include <functional>
#include <vector>

#include "ptx/module.hpp"

namespace lanewise::regroup {

struct BlockName {
  ptx::FunctionId function = ptx::kNone;
  ptx::BlockId block = ptx::kNone;

  auto operator<=>(const BlockName&) const = default;
};

struct FlatKernel {
  ptx::Function function;
  // For each block, the one whose start it is a copy of; none for what follows a call.
  std::vector<BlockName> sources;
};

// Inlines the direct calls of `wanted` functions. A call stays if it is recursive, if its callee
// uses alloca, or once the kernel has grown very large. Parameters become local variables.
FlatKernel inline_calls(const ptx::Module& module, ptx::FunctionId kernel,
                        const std::function<bool(ptx::FunctionId)>& wanted);

}  // namespace lanewise::regroup
