#include "findings/provenance.hpp"

#include <algorithm>

#include "ptx/opcodes.hpp"

namespace lanewise::findings {
namespace {

using ptx::Instruction;
using ptx::Operand;

void merge(Provenance& into, const Provenance& more) {
  into = {into.thread || more.thread, into.extent || more.extent, into.data || more.data,
          into.irregular || more.irregular, into.unknown || more.unknown};
}

bool keeps_order(const Instruction& instruction) {
  using enum ptx::Opcode;
  switch (instruction.opcode) {
    case add:
    case sub:
    case mul:
    case mad:
    case mul24:
    case mad24:
    case div:
    case neg:
    case shl:
    case shr:
    case min:
    case max:
    case mov:
    case selp:
    case cvt:
    case cvta:
    case not_:
    case or_:  // compilers write 2 * i + 1 so
      return true;
    case and_:
    case xor_: return instruction.type() == ptx::Type::pred;
    case setp: return !instruction.has(ptx::Modifier::eq) && !instruction.has(ptx::Modifier::ne);
    default: return false;
  }
}

Provenance of_special(ptx::Special special) {
  using enum ptx::Special;
  return {.thread = varies_by_lane(special),
          .extent = special == ctaid_x || special == ctaid_y || special == ctaid_z};
}

// A device function's argument, or a call's result.
bool reads_call_parameter(const ptx::Function& function, const Instruction& instruction) {
  if (instruction.space != ptx::Space::param || instruction.operands.size() < 2) return false;
  const Operand& address = instruction.operands[1];
  return !function.is_kernel ||
         (address.kind == Operand::Kind::variable &&
          std::ranges::count(function.parameters, address.id, &Operand::id) == 0);
}

Provenance of_result(const ptx::Function& function, const Instruction& instruction,
                     const std::vector<Provenance>& registers) {
  Provenance result;
  for (const ptx::RegisterId read : registers_read(instruction)) merge(result, registers[read]);
  for (const Operand& operand : instruction.operands) {
    if (operand.kind == Operand::Kind::special) {
      merge(result, of_special(static_cast<ptx::Special>(operand.id)));
    }
  }
  if (instruction.opcode == ptx::Opcode::call || reads_call_parameter(function, instruction)) {
    return {.thread = true, .extent = true, .unknown = true};
  }
  if (effects_of(instruction).reads_memory) {
    const bool own = result.thread || instruction.space == ptx::Space::local ||
                     class_of(instruction) == ptx::InstructionClass::atomic;
    return {.thread = own, .extent = true, .data = own};
  }
  result.irregular |= result.thread && !keeps_order(instruction);
  return result;
}

}  // namespace

std::vector<Provenance> trace_provenance(const ptx::Function& function) {
  std::vector<Provenance> registers(function.registers.size());
  std::vector<std::vector<const Instruction*>> readers(registers.size());
  std::vector<const Instruction*> pending;
  for (const ptx::BasicBlock& block : function.blocks) {
    for (const Instruction& instruction : block.instructions) {
      for (const auto read : registers_read(instruction)) readers[read].push_back(&instruction);
      pending.push_back(&instruction);
    }
  }
  for (std::size_t next = 0; next < pending.size(); ++next) {
    const Instruction& instruction = *pending[next];
    const Provenance result = of_result(function, instruction, registers);
    for (const ptx::RegisterId written : registers_written(instruction)) {
      const Provenance before = registers[written];
      merge(registers[written], result);
      if (registers[written] == before) continue;
      pending.insert(pending.end(), readers[written].begin(), readers[written].end());
    }
  }
  return registers;
}

std::uint32_t deciding_instruction(const ptx::BasicBlock& block, std::uint32_t branch,
                                   const std::vector<Provenance>& registers) {
  using enum ptx::Opcode;
  std::vector<ptx::RegisterId> wanted = registers_read(block.instructions[branch]);
  bool combined = false;
  for (std::uint32_t index = branch; index-- > 0 && wanted.size() == 1;) {
    const Instruction& instruction = block.instructions[index];
    if (std::ranges::count(registers_written(instruction), wanted[0]) == 0) continue;
    const ptx::Opcode opcode = instruction.opcode;
    if (opcode == setp && combined) return index;
    if (opcode != and_ && opcode != or_ && opcode != not_) break;
    combined |= opcode != not_;
    wanted = registers_read(instruction);
    std::erase_if(wanted, [&](ptx::RegisterId id) {
      return !registers[id].thread || registers[id].is_bounds_check();
    });
  }
  return branch;
}

}  // namespace lanewise::findings
