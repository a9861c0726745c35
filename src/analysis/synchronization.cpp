#include "analysis/synchronization.hpp"

#include "ptx/opcodes.hpp"

namespace lanewise::analysis {

using ptx::Modifier;
using ptx::Opcode;

bool is_barrier(const ptx::Instruction& instruction) {
  return (instruction.opcode == Opcode::bar || instruction.opcode == Opcode::barrier) &&
         !instruction.has(Modifier::warp) && !instruction.has(Modifier::cluster);
}

bool is_block_barrier(const ptx::Instruction& instruction) {
  // One more operand would be a count of threads.
  return is_barrier(instruction) && !instruction.has(Modifier::arrive) &&
         instruction.operands.size() == (instruction.has(Modifier::red) ? 3 : 1);
}

const ptx::Operand* member_mask(const ptx::Instruction& instruction) {
  switch (instruction.opcode) {
    case Opcode::bar: return instruction.has(Modifier::warp) ? &instruction.operands[0] : nullptr;
    case Opcode::elect:
    case Opcode::match:
    case Opcode::redux:
    case Opcode::shfl:
    case Opcode::vote:
      return instruction.has(Modifier::sync) ? &instruction.operands.back() : nullptr;
    default: return nullptr;
  }
}

bool polls(const ptx::Instruction& instruction) {
  const ptx::Effects effects = ptx::effects_of(instruction);
  return effects.reads_memory && effects.ordered && instruction.opcode != Opcode::call &&
         ptx::writes_first_operand(instruction);
}

bool is_conditional_branch(const ptx::Instruction& instruction) {
  const Opcode opcode = instruction.opcode;
  return opcode == Opcode::brx ||
         (instruction.guard &&
          (opcode == Opcode::bra || opcode == Opcode::ret || opcode == Opcode::exit));
}

}  // namespace lanewise::analysis
