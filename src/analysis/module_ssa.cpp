#include "analysis/module_ssa.hpp"

#include <algorithm>
#include <set>

#include "analysis/call_contexts.hpp"
#include "analysis/holds.hpp"
#include "ptx/verifier.hpp"

namespace lanewise::analysis {
namespace {

bool is_unknown(const ptx::Instruction& instruction) {
  return instruction.opcode == ptx::Opcode::unknown;
}

void verify_known_instructions(const ptx::Module& module, const ptx::Function& function) {
  if (!holds(function, is_unknown)) return ptx::verify(module, function);
  ptx::Function known = function;
  for (ptx::BasicBlock& block : known.blocks) std::erase_if(block.instructions, is_unknown);
  ptx::verify(module, known);
}

std::vector<ptx::FunctionId> find_address_taken(const ptx::Module& module) {
  std::set<ptx::FunctionId> found;
  const auto note = [&](const ptx::Operand& operand) {
    if (operand.kind == ptx::Operand::Kind::function) found.insert(operand.id);
  };
  const auto note_initializers = [&](const std::vector<ptx::Variable>& variables) {
    for (const ptx::Variable& variable : variables) {
      for (const ptx::Relocation& relocation : variable.relocations) note(relocation.target);
    }
  };
  note_initializers(module.variables);
  for (const ptx::Function& function : module.functions) {
    note_initializers(function.variables);
    for (const ptx::Instruction& instruction : instructions_of(function)) {
      if (instruction.opcode != ptx::Opcode::call)
        std::ranges::for_each(instruction.operands, note);
    }
  }
  return {found.begin(), found.end()};
}

}  // namespace

const Ssa& ModuleSsa::function(ptx::FunctionId id) {
  if (!functions_[id]) {
    verify_known_instructions(module_, module_.functions[id]);
    functions_[id] = std::make_unique<const Ssa>(module_, module_.functions[id]);
  }
  return *functions_[id];
}

std::shared_ptr<const CallContexts> ModuleSsa::contexts(ptx::FunctionId kernel) {
  if (!contexts_ || contexts_->all[0].function != kernel)
    contexts_ = std::make_shared<CallContexts>(*this, kernel, function(kernel));
  return contexts_;
}

std::vector<ptx::FunctionId> ModuleSsa::targets(const ptx::Instruction& call) {
  const ptx::Operand& callee = call.operands[1];
  if (callee.kind == ptx::Operand::Kind::function) return {callee.id};
  if (!address_taken_) address_taken_ = find_address_taken(module_);
  std::vector<ptx::FunctionId> result = *address_taken_;
  std::erase_if(result, [&](ptx::FunctionId id) {
    const ptx::Function& function = module_.functions[id];
    return function.is_kernel || function.results.size() != call.operands[0].elements.size() ||
           function.parameters.size() != call.operands[2].elements.size();
  });
  return result;
}

}  // namespace lanewise::analysis
