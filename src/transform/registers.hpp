// The registers that instructions mention, and the names of a function's own things.
#pragma once

#include <string>
#include <vector>

#include "ptx/module.hpp"

namespace lanewise::transform {

// Calls visit(id, is_written) with a reference to every register's id: first those that are read.
template <class Instruction, class Visit>
void for_each_register(Instruction& instruction, Visit visit) {
  const auto visit_operand = [&](auto& self, auto& operand, bool written) -> void {
    if (operand.kind == ptx::Operand::Kind::reg) visit(operand.id, written);
    for (auto& element : operand.elements) self(self, element, written);
  };
  const bool writes = ptx::writes_first_operand(instruction);
  if (instruction.guard) visit(instruction.guard.predicate, false);
  for (std::size_t i = writes ? 1 : 0; i < instruction.operands.size(); ++i)
    visit_operand(visit_operand, instruction.operands[i], false);
  if (writes) visit_operand(visit_operand, instruction.operands[0], true);
}

// For each register, whether any instruction reads it, or the function returns it.
std::vector<bool> find_read_registers(const ptx::Function& function);

// `mov r, _` says that no thread will read what r has held so far. In a Flow it bounds the life of
// a register that only some threads write, and it is never printed.
ptx::Instruction make_undefine(ptx::RegisterId id);
bool is_undefine(const ptx::Instruction& instruction);

// No name in the function starts with it.
std::string unused_stem(const ptx::Function& function);

// Renames what shares its name with an earlier thing of the function, or a variable of the module.
void make_names_unique(const ptx::Module& module, ptx::Function& function);

}  // namespace lanewise::transform
