// Carries out a plan: writes its graph into the kernel, in place of the branch and its arms.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "optimize/fuse/plan.hpp"

namespace lanewise::optimize {

// A line of the alignment, in the kernel's registers as they were.
struct MeldedRow {
  std::array<std::optional<ptx::Instruction>, 2> instructions;
  unsigned selects = 0;  // operands in which they differ
};

struct Melding {
  std::vector<MeldedRow> rows;
  std::vector<BlockId> merged_branches;  // that diverged in an arm, and may be fused in turn
};

Melding meld(Flow& flow, const Arms& arms, const Plan& plan);

}  // namespace lanewise::optimize
