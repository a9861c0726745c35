#include "ptx/control_flow.hpp"

#include "ptx/opcodes.hpp"
#include "ptx/predicates.hpp"

namespace lanewise::ptx {
namespace {

bool never_returns(const Function& callee) {
  return callee.no_return || callee.name == "__assertfail";
}

bool call_never_returns(const Module& module, const Function& function, const Instruction& call) {
  for (const Operand& operand : call.operands) {
    if (operand.kind == Operand::Kind::function) return never_returns(module.functions[operand.id]);
    if (operand.kind == Operand::Kind::prototype) return function.prototypes[operand.id].no_return;
  }
  return false;
}

}  // namespace

bool transfers_control(const Module& module, const Function& function,
                       const Instruction& instruction) {
  if (instruction.opcode == Opcode::call) return call_never_returns(module, function, instruction);
  return effects_of(instruction).control;
}

bool leaves_function(const Module& module, const Function& function, BlockId block) {
  const bool is_last = block + 1 == function.blocks.size();
  if (function.blocks[block].instructions.empty()) return is_last;
  const Instruction& last = function.blocks[block].instructions.back();
  return is_return(last) || (is_last && (last.guard || !transfers_control(module, function, last)));
}

std::vector<std::vector<BlockId>> successors(const Module& module, const Function& function) {
  const auto count = static_cast<BlockId>(function.blocks.size());
  std::vector<std::vector<BlockId>> graph(count);
  std::vector<BlockId> last_source(count, kNone);
  for (BlockId block = 0; block < count; ++block) {
    const auto add_edge = [&](BlockId target) {
      if (last_source[target] != block) graph[block].push_back(target);
      last_source[target] = block;
    };
    bool falls_through = true;
    const std::vector<Instruction>& instructions = function.blocks[block].instructions;
    if (!instructions.empty() && transfers_control(module, function, instructions.back())) {
      falls_through = static_cast<bool>(instructions.back().guard);
      for (const Operand& operand : instructions.back().operands) {
        if (operand.kind == Operand::Kind::label) add_edge(operand.id);
        if (operand.kind == Operand::Kind::branch_targets) {
          std::ranges::for_each(function.branch_targets[operand.id].blocks, add_edge);
        }
      }
    }
    if (falls_through && block + 1 < count) add_edge(block + 1);
  }
  return graph;
}

}  // namespace lanewise::ptx
