// Brings switches and compound conditions into the form of an if with an else.
#pragma once

#include <vector>

#include "optimize/fuse/arms.hpp"

namespace lanewise::optimize {

inline constexpr std::size_t kMaxTableEntries = 64;

// Turns a branch table into an else-if chain. Returns its branches, the innermost first.
std::vector<BlockId> lower_table(Flow& flow, const Structure& structure, BlockId head);

// Whether other branches lead to an arm too, as in `if (a && b) ... else ...` or a switch's
// default.
bool shares_an_arm(const Flow& flow, const Structure& structure, BlockId head);

// Leads all the ways to such arms through one new branch, which it returns.
BlockId gather_branches(Flow& flow, const Structure& structure, BlockId head);

}  // namespace lanewise::optimize
