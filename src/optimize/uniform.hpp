// The pass `uniform`: marks a kernel's branches that cannot diverge as bra.uni.
#pragma once

#include <vector>

#include "ptx/module.hpp"

namespace lanewise::optimize {

// For each of the kernel's blocks: whether it ends in a branch that may split a warp, in a launch
// of any shape that the kernel allows. Throws InputError for a faulty instruction.
std::vector<bool> find_divergent_branches(const ptx::Module& module, ptx::FunctionId kernel);

// `diverges` is the above. Returns how many branches were marked.
unsigned mark_uniform(ptx::Function& kernel, const std::vector<bool>& diverges);

}  // namespace lanewise::optimize
