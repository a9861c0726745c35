// What each value of a kernel is computed from. It serves to word advice
// and to tell a bounds check from other branches; nothing that must be right depends on it.
#pragma once

#include <optional>

#include "analysis/dataflow.hpp"

namespace lanewise::findings {

struct Provenance {
  bool thread = false;     // the thread's index, or something else that differs between lanes
  bool extent = false;     // the block's index, a parameter, or memory that all lanes read alike
  bool data = false;       // memory that each lane reads for itself
  bool irregular = false;  // an operation that does not keep the order of the threads' indices
  bool unknown = false;    // a value that cannot be followed, which may be any of those

  void add(const Provenance& more);
  bool operator==(const Provenance&) const = default;

  // Like `i < n`: true for the threads up to some place in the grid, and false for the rest.
  bool may_be_bounds_check() const { return thread && extent && !data && !irregular; }
  bool is_bounds_check() const { return may_be_bounds_check() && !unknown; }
};

class Provenances {
 public:
  // All is unknown in a kernel that the analysis refuses. `module` must outlive this.
  Provenances(analysis::ModuleSsa& module, ptx::FunctionId kernel);

  // Of a register that the instruction reads.
  Provenance of(ptx::Place place, ptx::RegisterId reg) const;

  // Compilers merge `if (i >= n) return; if (odd) ...` into one branch on the first line. This is
  // the comparison that really splits the warp, where just one of those that a branch combines
  // does; otherwise `branch` itself.
  ptx::Place deciding_instruction(ptx::Place branch) const;

 private:
  const ptx::Module& module_;
  std::shared_ptr<const analysis::CallContexts> contexts_;
  std::optional<analysis::Dataflow<Provenance>> values_;
};

}  // namespace lanewise::findings
