#include "transform/rounding.hpp"

#include <algorithm>
#include <optional>
#include <set>
#include <unordered_map>
#include <utility>

#include "analysis/contraction.hpp"
#include "analysis/holds.hpp"
#include "transform/registers.hpp"

namespace lanewise::transform {

using analysis::is_product;
using analysis::is_sum;
using ptx::Instruction;
using ptx::Modifier;
using ptx::Opcode;

std::vector<Tie> find_ties(std::span<const Instruction> block) {
  std::vector<Tie> ties;
  std::unordered_map<ptx::RegisterId, std::size_t> products;  // that the registers hold
  const auto product_in = [&](const ptx::Operand& operand) {
    return operand.kind == ptx::Operand::Kind::reg ? products.find(operand.id) : products.end();
  };
  for (std::size_t at = 0; at < block.size(); ++at) {
    const Instruction& instruction = block[at];
    std::optional<std::size_t> result;
    if (is_product(instruction)) {
      result = at;
    } else if (products.empty()) {
      continue;
    } else if (is_sum(instruction)) {
      for (const ptx::Operand& operand : std::span(instruction.operands).subspan(1)) {
        const auto found = product_in(operand);
        if (found != products.end()) ties.push_back({found->second, at});
      }
    } else if (instruction.opcode == Opcode::mov || instruction.opcode == Opcode::neg) {
      const auto found = product_in(instruction.operands[1]);
      if (found != products.end()) result = found->second;
    }
    for (const ptx::RegisterId reg : ptx::registers_written(instruction)) {
      if (result) {
        products[reg] = *result;
      } else if (!instruction.guard) {
        products.erase(reg);
      }
    }
  }
  return ties;
}

bool is_approximate(const Instruction& instruction) {
  return instruction.has(Modifier::approx) || instruction.has(Modifier::full);
}

namespace {

void expose_approximated_constants(ptx::Function& function) {
  std::vector<unsigned> writes(function.registers.size());
  std::unordered_map<ptx::RegisterId, std::uint64_t> constants;
  for (const Instruction& instruction : instructions_of(function)) {
    for (const ptx::RegisterId reg : ptx::registers_written(instruction)) ++writes[reg];
    const std::vector<ptx::Operand>& operands = instruction.operands;
    if (instruction.opcode == Opcode::mov && !instruction.guard &&
        operands[0].kind == ptx::Operand::Kind::reg && operands[1].is_literal())
      constants[operands[0].id] = ptx::literal_bits(operands[1], instruction.type());
  }
  for (Instruction& instruction : instructions_of(function)) {
    const bool is_single = instruction.type() == ptx::Type::f32;
    if (!is_approximate(instruction) || !(is_single || instruction.type() == ptx::Type::f64))
      continue;
    ptx::Operand& operand = instruction.operands.back();
    if (operand.kind != ptx::Operand::Kind::reg || writes[operand.id] != 1 ||
        !constants.contains(operand.id))
      continue;
    operand = {.kind = is_single ? ptx::Operand::Kind::f32 : ptx::Operand::Kind::f64,
               .value = static_cast<std::int64_t>(constants.at(operand.id))};
  }
}

// A product that only FMAs had read would cost the alignment an instruction that never runs.
void drop_unread_terms(ptx::Function& function) {
  const std::vector<bool> is_read = find_read_registers(function);
  for (ptx::BasicBlock& block : function.blocks) {
    std::erase_if(block.instructions, [&](const Instruction& instruction) {
      return instruction.opcode == Opcode::mul && ptx::is_float(instruction.type()) &&
             std::ranges::none_of(ptx::registers_written(instruction),
                                  [&](ptx::RegisterId reg) { return is_read[reg]; });
    });
  }
}

}  // namespace

Instruction pinned(Instruction term) {
  term.modifiers.insert(term.modifiers.begin(), Modifier::rn);
  term.word_order = {};
  return term;
}

ptx::Function with_explicit_rounding(const ptx::Module& module, ptx::FunctionId function) {
  ptx::Function result = module.functions[function];
  const std::vector<analysis::Contraction> contractions =
      analysis::find_contractions(module, function);
  const analysis::Expansions expansions = expand(result, contractions);
  std::set<ptx::Place> contracted;
  for (const analysis::Contraction& contraction : contractions) contracted.insert(contraction.sum);
  // ptxas makes better code of a multiply with no rounding, so it stays so unless a sum may too.
  const bool pins_products =
      std::ranges::any_of(contracted,
                          [&](const auto& sum) { return !expansions.code.contains(sum); }) ||
      analysis::holds(result, [](const Instruction& each) { return each.opcode == Opcode::call; });
  const std::string stem = unused_stem(result);
  for (const ptx::Type type : expansions.registers)
    result.registers.push_back({stem + std::to_string(result.registers.size()), type});

  for (ptx::Place site{function}; site.block < result.blocks.size(); ++site.block) {
    std::vector<Instruction>& code = result.blocks[site.block].instructions;
    std::vector<Instruction> written = std::exchange(code, {});
    for (site.instruction = 0; site.instruction < written.size(); ++site.instruction) {
      if (const auto found = expansions.code.find(site); found != expansions.code.end()) {
        code.insert(code.end(), found->second.begin(), found->second.end());
      } else {
        code.push_back(std::move(written[site.instruction]));
      }
      Instruction& term = code.back();
      const bool is_multiply = term.opcode == Opcode::mul && is_product(term);
      if (is_multiply ? pins_products : is_sum(term) && !contracted.contains(site))
        term = pinned(std::move(term));
    }
  }
  drop_unread_terms(result);
  expose_approximated_constants(result);
  return result;
}

}  // namespace lanewise::transform
