// Branch fusion, after Coutinho et al., "Divergence Analysis and Optimizations", PACT 2011. It
// rewrites a kernel's divergent branches from the inside out, and keeps what a judge finds faster.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "optimize/fuse/arms.hpp"
#include "optimize/optimizer.hpp"
#include "ptx/costs.hpp"

namespace lanewise::optimize {

struct FuseRequest {
  std::vector<bool> diverges;  // for each of the kernel's blocks: whether to try its branch
  ptx::Costs costs;
  unsigned trials = 1;  // calls of `judge`; with too few, branches are judged together
  double time = 0;      // of the kernel as it is
  std::function<double(const ptx::Function&)> judge;  // a kernel's time
  double least_gain = 0;                              // the share of that which a fusion must save
  // Why the branch that ends one of the kernel's blocks must stay, beyond what its arms hold.
  std::function<Refusal(BlockId)> obstacle;
};

struct Fused {
  std::optional<ptx::Function> kernel;  // if any branch was fused
  std::vector<BranchResult> branches;
};

// The kernel's rounding must be explicit: see transform/rounding.hpp.
Fused fuse(const ptx::Module& module, const ptx::Function& kernel, const FuseRequest& request);

}  // namespace lanewise::optimize
