#include "analysis/dataflow.hpp"

#include "ptx/predicates.hpp"

namespace lanewise::analysis {

ValueFlow::ValueFlow(const CallContexts& contexts) : unknown(contexts.values), users(unknown + 1) {
  for (const CallContext& context : contexts.all) {
    for (const Use& use : context.ssa.uses) {
      if (use.definition == kUndefined &&
          partly_written_.try_emplace({context.first_value, use.cell}, users.size()).second)
        users.emplace_back();
    }
  }
  computed_by.resize(users.size());
  for (ContextId id = 0; id < contexts.all.size(); ++id) {
    for (StepId step = 1; step < contexts.all[id].ssa.steps.size(); ++step)
      add_step(contexts, id, step);
  }
}

Node ValueFlow::value_of(const CallContext& context, const Use& use) const {
  return use.definition == kUndefined ? partly_written_.at({context.first_value, use.cell})
                                      : context.first_value + use.definition;
}

void ValueFlow::add_step(const CallContexts& contexts, ContextId id, StepId at) {
  const CallContext& context = contexts.all[id];
  const Ssa& ssa = context.ssa;
  const Step& step = ssa.steps[at];
  const ptx::Instruction* code =
      step.kind == StepKind::instruction ? &ssa.instruction_of(step) : nullptr;
  const bool is_call = code != nullptr && code->opcode == ptx::Opcode::call;
  if (is_call) add_call(contexts, context, at);
  for (DefinitionId made = step.definitions_begin; made < step.definitions_end; ++made) {
    const Node value = context.first_value + made;
    const auto whole = partly_written_.find({context.first_value, ssa.definitions[made].cell});
    if (whole != partly_written_.end()) users[value].push_back(whole->second);
    if (is_call) continue;
    if (const Cell cell = code != nullptr ? ssa.copied_into(made) : ptx::kNone;
        cell != ptx::kNone) {
      users[value_of(context, {cell, ssa.read_by(step, cell)})].push_back(value);
    } else if (code != nullptr && code->opcode == ptx::Opcode::st && !ssa.element_of(made)) {
      users[unknown].push_back(value);
    } else if (made > step.definitions_begin && code->space != ptx::Space::param) {
      users[value - 1].push_back(value);
    } else {
      if (code != nullptr) computed_by[value] = {id, at};
      for (const Use& use : ssa.uses_of(step).subspan(step.kind == StepKind::merge ? 1 : 0))
        users[value_of(context, use)].push_back(value);
    }
  }
}

void ValueFlow::add_call(const CallContexts& contexts, const CallContext& caller, StepId at) {
  const Step& step = caller.ssa.steps[at];
  const ptx::Instruction& call = caller.ssa.instruction_of(step);
  const std::vector<ContextId>& callees = caller.callees.at(at);
  const std::vector<Port> arguments = caller.ssa.storage.ports(call.operands[2].elements);
  for (const ContextId id : callees) {
    const CallContext& callee = contexts.all[id];
    for (std::uint32_t i = 0; i < callee.ssa.parameters.size(); ++i) {
      const Port* from = callee.ssa.parameters[i].source_among(arguments);
      users[from == nullptr ? unknown
                            : value_of(caller, {from->cell, caller.ssa.read_by(step, from->cell)})]
          .push_back(callee.first_value + i + 1);
    }
  }
  const CallContext* callee =
      direct_callee(call) != ptx::kNone && !callees.empty() ? &contexts.all[callees[0]] : nullptr;
  const std::vector<Port> results = caller.ssa.storage.ports(call.operands[0].elements);
  for (DefinitionId made = step.definitions_begin; made < step.definitions_end; ++made) {
    const DefinitionId from =
        callee != nullptr ? callee->ssa.returned_to(results, caller.ssa.definitions[made].cell)
                          : ptx::kNone;
    users[from == ptx::kNone ? unknown : callee->first_value + from].push_back(caller.first_value +
                                                                               made);
  }
}

}  // namespace lanewise::analysis
