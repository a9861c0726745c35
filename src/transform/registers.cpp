#include "transform/registers.hpp"

#include <algorithm>

#include "ptx/unique_names.hpp"

namespace lanewise::transform {

std::vector<bool> find_read_registers(const ptx::Function& function) {
  std::vector<bool> is_read(function.registers.size());
  for (const ptx::Instruction& instruction : instructions_of(function)) {
    for (const ptx::RegisterId reg : ptx::registers_read(instruction)) is_read[reg] = true;
  }
  for (const ptx::Operand& result : function.results) {
    for (const ptx::Operand& element : ptx::elements_of(result)) {
      if (element.kind == ptx::Operand::Kind::reg) is_read[element.id] = true;
    }
  }
  return is_read;
}

ptx::Instruction make_undefine(ptx::RegisterId id) {
  return {.opcode = ptx::Opcode::mov,
          .operands = {{.kind = ptx::Operand::Kind::reg, .id = id}, {}}};
}

bool is_undefine(const ptx::Instruction& instruction) {
  return instruction.opcode == ptx::Opcode::mov && instruction.type() == ptx::Type::none;
}

std::string unused_stem(const ptx::Function& function) {
  std::string stem = "%lw";
  const auto clashes = [&](const auto& named) { return named.name.starts_with(stem); };
  while (std::ranges::any_of(function.registers, clashes) ||
         std::ranges::any_of(function.variables, clashes))
    stem += 'w';
  return stem;
}

void make_names_unique(const ptx::Module& module, ptx::Function& function) {
  ptx::UniqueNames names;
  for (const ptx::Variable& variable : module.variables) names.reserve(variable.name);
  for (ptx::Variable& variable : function.variables) names.claim(variable.name);
  for (ptx::Register& reg : function.registers) names.claim(reg.name);
  for (ptx::Prototype& prototype : function.prototypes) names.claim(prototype.name);
}

}  // namespace lanewise::transform
