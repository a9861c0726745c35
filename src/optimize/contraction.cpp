#include "optimize/contraction.hpp"

#include <algorithm>
#include <deque>
#include <optional>
#include <unordered_map>

namespace lanewise::optimize {
namespace {

using ptx::Instruction;
using ptx::Modifier;
using ptx::Opcode;

bool is_unrounded(const Instruction& instruction) {
  using enum Modifier;
  return ptx::is_float(instruction.type()) &&
         std::ranges::none_of(std::array{rn, rz, rm, rp},
                              [&](Modifier modifier) { return instruction.has(modifier); });
}

}  // namespace

bool is_product(const Instruction& instruction) {
  return (instruction.opcode == Opcode::mul || instruction.opcode == Opcode::div) &&
         is_unrounded(instruction);
}

bool is_sum(const Instruction& instruction) {
  return (instruction.opcode == Opcode::add || instruction.opcode == Opcode::sub) &&
         is_unrounded(instruction);
}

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

std::vector<std::size_t> loose_terms(std::span<const Instruction> block) {
  std::vector<std::size_t> terms;
  for (std::size_t at = 0; at < block.size(); ++at) {
    // A division takes no .rn here, and needs none once the sums that read it have theirs.
    if (block[at].opcode != Opcode::div && (is_product(block[at]) || is_sum(block[at])))
      terms.push_back(at);
  }
  if (terms.empty()) return terms;
  std::vector<bool> tied(block.size());
  for (const Tie& tie : find_ties(block)) tied[tie.product] = tied[tie.sum] = true;
  std::erase_if(terms, [&](std::size_t at) { return tied[at]; });
  return terms;
}

void pin_terms(ptx::Function& function, const std::function<bool(const ptx::Function&)>& same_code,
               unsigned questions) {
  std::vector<Instruction*> terms;
  for (ptx::BasicBlock& block : function.blocks) {
    for (const std::size_t at : loose_terms(block.instructions))
      terms.push_back(&block.instructions[at]);
  }
  // All at once, and else by halves.
  std::deque<std::span<Instruction*>> groups;
  if (!terms.empty()) groups.emplace_back(terms);
  for (; !groups.empty() && questions > 0; groups.pop_front(), --questions) {
    const std::span<Instruction*> group = groups.front();
    for (Instruction* term : group) {
      term->modifiers.insert(term->modifiers.begin(), Modifier::rn);
      term->word_order = {};
    }
    if (same_code(function)) continue;
    for (Instruction* term : group) term->modifiers.erase(term->modifiers.begin());
    if (group.size() == 1) continue;
    groups.push_back(group.first(group.size() / 2));
    groups.push_back(group.subspan(group.size() / 2));
  }
}

}  // namespace lanewise::optimize
