// What lets a kernel's result depend on the order in which its threads run. Every pass that moves
// code changes that order, and only a replay can show that the result stayed the same.
#pragma once

#include <string>
#include <vector>

#include "ptx/module.hpp"

namespace lanewise::optimize {

// Integer sums, extremes and bit operations commute, so their order shows only in what they return.
bool is_order_dependent_atomic(const ptx::Instruction& instruction,
                               const std::vector<bool>& is_read);

// A clause that names the first such instruction in any function of the module, or else nothing.
// Plain accesses that race are the business of races.hpp.
std::string find_order_dependence(const ptx::Module& module);

// Whether one atomic or one printf is all that shows the order, and in a replay of this version of
// the kernel the warps reach it once each, in ascending order. That takes a short kernel with
// nested branches, and no loop, barrier, shared memory or call of a device function. With two such
// instructions it would matter whether the engine runs the warps in step, which fusion changes.
bool warps_keep_their_order(const ptx::Module& module, const ptx::Function& version);

// Whether the lanes that this block's branch separates only compute and load until all rejoin, with
// no others among them. They then go on together, as they do once the branch is fused.
bool rejoins_without_effects(const ptx::Module& module, const ptx::Function& kernel,
                             ptx::BlockId head);

// Whether a value passes between lanes. The divergence analysis assumes which lanes meet there.
bool exchanges_between_lanes(const ptx::Module& module);

}  // namespace lanewise::optimize
