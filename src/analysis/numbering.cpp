#include "analysis/numbering.hpp"

#include "ptx/opcodes.hpp"
#include "ptx/predicates.hpp"

namespace lanewise::analysis {

std::uint32_t Numbering::number(std::vector<std::uint64_t> key) {
  const auto [entry, is_new] = numbers_.try_emplace(std::move(key), bases_);
  if (is_new) ++bases_;
  return entry->second;
}

Term Numbering::of_operand(const ptx::Operand& operand, Registers registers) {
  // A special register's value is its number in a family, such as %envreg3.
  const std::uint64_t member = operand.kind == ptx::Operand::Kind::special ? operand.value : 0;
  Term term = operand.kind == ptx::Operand::Kind::reg
                  ? registers(operand.id)
                  : Term{number({ptx::kNone, std::uint64_t(operand.kind), operand.id, member})};
  term.offset += operand.value;
  return term;
}

Term Numbering::of_result(const ptx::Instruction& instruction, Registers registers,
                          graph::Node node) {
  const std::vector<ptx::Operand>& operands = instruction.operands;
  const auto is_simple = [](const ptx::Operand& operand) {
    return operand.elements.empty() && !operand.negated && operand.selector_unit == 0;
  };
  if (!(effects_of(instruction).is_pure() || loads_kernel_parameter(function_, instruction)) ||
      !std::ranges::all_of(operands, is_simple))
    return unique(node);
  if (instruction.opcode == ptx::Opcode::mov && !operands[1].is_literal())
    return of_operand(operands[1], registers);
  if (instruction.opcode == ptx::Opcode::add && instruction.modifiers.empty() &&
      !is_float(instruction.type()) && !is_packed(instruction.type()) &&
      operands[2].kind == ptx::Operand::Kind::integer) {
    Term term = of_operand(operands[1], registers);
    term.offset += operands[2].value;
    return term;
  }
  std::vector key{std::uint64_t(instruction.opcode), std::uint64_t(instruction.space),
                  std::uint64_t{instruction.modifiers.size()}};
  for (const ptx::Type type : instruction.types) key.push_back(std::uint64_t(type));
  for (const ptx::Modifier modifier : instruction.modifiers) key.push_back(std::uint64_t(modifier));
  graph::Node newest = 0;
  for (const ptx::Operand& operand : std::span(operands).subspan(1)) {
    const Term source = of_operand(operand, registers);
    key.insert(key.end(), {source.base, source.offset});
    newest = std::max(newest, source.newest);
  }
  return {number(std::move(key)), 0, newest};
}

}  // namespace lanewise::analysis
