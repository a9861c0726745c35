// What each register of a function is computed from, whatever the path. It serves to word advice
// and to tell a bounds check from other branches; nothing that must be right depends on it.
#pragma once

#include <cstdint>
#include <vector>

#include "ptx/module.hpp"

namespace lanewise::findings {

struct Provenance {
  bool thread = false;     // the thread's index, or something else that differs between lanes
  bool extent = false;     // the block's index, a parameter, or memory that all lanes read alike
  bool data = false;       // memory that each lane reads for itself
  bool irregular = false;  // an operation that does not keep the order of the threads' indices
  bool unknown = false;    // an argument or the result of a call, which may be any of those

  bool operator==(const Provenance&) const = default;

  // Like `i < n`: true for the threads up to some place in the grid, and false for the rest.
  bool may_be_bounds_check() const { return thread && extent && !data && !irregular; }
  bool is_bounds_check() const { return may_be_bounds_check() && !unknown; }
};

// One for each register.
std::vector<Provenance> trace_provenance(const ptx::Function& function);

// Compilers merge `if (i >= n) return; if (odd) ...` into one branch on the first line. This is the
// index of the comparison that really splits the warp, where just one of those that a branch
// combines does; otherwise `branch` itself.
std::uint32_t deciding_instruction(const ptx::BasicBlock& block, std::uint32_t branch,
                                   const std::vector<Provenance>& registers);

}  // namespace lanewise::findings
