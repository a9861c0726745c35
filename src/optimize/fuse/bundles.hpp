// Cuts a block into the runs of instructions that fusion may not separate.
#pragma once

#include <functional>
#include <vector>

#include "optimize/fuse/arms.hpp"

namespace lanewise::optimize {

using Bundle = std::vector<ptx::Instruction>;

// In an order that computes the same. `is_temporary` tells a register that is written once and read
// once.
std::vector<Bundle> make_bundles(const std::vector<ptx::Instruction>& block,
                                 const std::function<bool(RegisterId)>& is_temporary);

}  // namespace lanewise::optimize
