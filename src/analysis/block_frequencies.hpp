// How often a kernel's blocks run, estimated from the code alone.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "analysis/module_ssa.hpp"

namespace lanewise::analysis {

// For each block, its executions for one call of the function.
std::vector<double> block_frequencies(const ptx::Module& module, const ptx::Function& function);

// The same for one thread of a kernel, over `functions`: the kernel, then all that it can call.
// Recursion counts as one level deep.
std::map<ptx::FunctionId, std::vector<double>> kernel_frequencies(
    ModuleSsa& module, std::span<const ptx::FunctionId> functions);

}  // namespace lanewise::analysis
