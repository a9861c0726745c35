#include "analysis/call_contexts.hpp"

#include "ptx/predicates.hpp"

#include "analysis/points_to.hpp"

namespace lanewise::analysis {

CallContexts::CallContexts(ModuleSsa& module, ptx::FunctionId kernel, const Ssa& ssa)
    : module_(module.module()) {
  add(kernel, ssa, ptx::kNone);
  for (ContextId id = 0; id < all.size(); ++id) {
    const Ssa& own = all[id].ssa;
    for (StepId step = 0; step < own.steps.size(); ++step) {
      if (own.steps[step].kind != StepKind::instruction) continue;
      const ptx::Instruction& call = own.instruction_of(own.steps[step]);
      if (call.opcode != ptx::Opcode::call) continue;
      std::vector<ContextId>& callees = all[id].callees[step];
      for (const ptx::FunctionId target : module.targets(call)) {
        if (!module.module().functions[target].is_defined()) continue;
        callees.push_back(
            context_for(target, module.function(target), id, direct_callee(call) == target));
        all[callees.back()].callers.push_back({id, step});
      }
    }
  }
}

ContextId CallContexts::add(ptx::FunctionId function, const Ssa& ssa, ContextId parent) {
  if (!copies_.contains(function)) functions.push_back(function);
  copies_.emplace(function, all.size());
  all.push_back({function, ssa, steps, values});
  parents_.push_back(parent);
  steps += ssa.steps.size();
  values += ssa.definitions.size();
  return all.size() - 1;
}

ContextId CallContexts::context_for(ptx::FunctionId function, const Ssa& ssa, ContextId caller,
                                    bool is_direct) {
  constexpr std::size_t kMaxCopiedSteps = 100'000;
  constexpr unsigned kMaxCopyDepth = 8;
  bool may_copy = is_direct && copied_steps_ + ssa.steps.size() <= kMaxCopiedSteps;
  unsigned depth = 0;
  for (ContextId at = caller; may_copy && at != ptx::kNone; at = parents_[at]) {
    may_copy = all[at].function != function && ++depth <= kMaxCopyDepth;
  }
  if (may_copy) {
    copied_steps_ += ssa.steps.size();
    return add(function, ssa, caller);
  }
  if (!shared_.contains(function)) shared_[function] = add(function, ssa, ptx::kNone);
  return shared_[function];
}

const PointsTo& CallContexts::points_to() const {
  if (!points_to_) points_to_ = std::make_shared<PointsTo>(module_, *this);
  return *points_to_;
}

}  // namespace lanewise::analysis
