// The copies of functions that a kernel is analysed in.
//
// Each call gets a context of its own, so that `f(tid)` does not spoil `f(n)`. Recursive, deeply
// nested and indirect calls, and all calls once a budget is spent, share one context a function.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <vector>

#include "analysis/module_ssa.hpp"
#include "ptx/place.hpp"

namespace lanewise::analysis {

class PointsTo;
using ContextId = std::uint32_t;

struct CallSite {
  ContextId context = 0;
  StepId step = 0;
};

struct CallContext {
  ptx::FunctionId function = 0;
  const Ssa& ssa;
  // The contexts' steps, and their definitions, are numbered through.
  std::uint32_t first_step = 0;
  std::uint32_t first_value = 0;
  std::vector<CallSite> callers;
  std::map<StepId, std::vector<ContextId>> callees;
};

class CallContexts {
 public:
  // `ssa` is that of the kernel, or of a rewrite of it that is not in the module (ptx::kNone).
  CallContexts(ModuleSsa& module, ptx::FunctionId kernel, const Ssa& ssa);

  // Calls visit(context, step) for each copy of a reachable instruction.
  template <class Visit>
  void for_each_copy(ptx::Place place, const Visit& visit) const {
    for (auto [at, end] = copies_.equal_range(place.function); at != end; ++at) {
      const StepId step = all[at->second].ssa.step_at(place.block, place.instruction);
      if (step != ptx::kNone) visit(at->second, step);
    }
  }

  const PointsTo& points_to() const;  // solved when first asked for

  std::deque<CallContext> all;             // the kernel's is the first
  std::vector<ptx::FunctionId> functions;  // each once, in that order
  std::uint32_t steps = 0;
  std::uint32_t values = 0;

 private:
  ContextId add(ptx::FunctionId function, const Ssa& ssa, ContextId parent);
  ContextId context_for(ptx::FunctionId function, const Ssa& ssa, ContextId caller, bool is_direct);

  const ptx::Module& module_;
  mutable std::shared_ptr<const PointsTo> points_to_;
  std::multimap<ptx::FunctionId, ContextId> copies_;
  std::map<ptx::FunctionId, ContextId> shared_;
  std::vector<ContextId> parents_;
  std::size_t copied_steps_ = 0;
};

}  // namespace lanewise::analysis
