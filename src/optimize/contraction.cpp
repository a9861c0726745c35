#include "optimize/contraction.hpp"

#include <algorithm>
#include <deque>
#include <map>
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
        if (found != products.end()) ties.push_back({found->second, at, operand.id});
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

namespace {

using Blocks = std::span<const std::span<const Instruction>>;
using Registers = std::set<ptx::RegisterId>;

// Follows products through registers, without regard to the order of instructions.
class Flows {
 public:
  explicit Flows(Blocks blocks) : blocks_(blocks) {
    for (const std::span<const Instruction> block : blocks) {
      for (const Instruction& instruction : block) {
        if (is_product(instruction)) products_.insert(instruction.operands[0].id);
        if (is_copy(instruction) || instruction.opcode == Opcode::st)
          copies_.push_back(&instruction);
      }
    }
    for (std::size_t before = 0; before != products_.size() + stored_.size();) {
      before = products_.size() + stored_.size();
      for (const Instruction* copy : copies_) follow(*copy);
    }
  }

  // Calls visit(block, index, the registers, whether it is tied too) for each sum that may read a
  // product which it is not tied to.
  template <class Visit>
  void for_each_loose_sum(Visit visit) const {
    for (std::size_t id = 0; !products_.empty() && id < blocks_.size(); ++id) {
      const std::span<const Instruction> block = blocks_[id];
      std::multimap<std::size_t, Tie> ties;
      for (const Tie& tie : find_ties(block)) ties.emplace(tie.sum, tie);
      for (std::size_t at = 0; at < block.size(); ++at) {
        if (!is_sum(block[at])) continue;
        Registers loose = sources_with_products(block[at]);
        const auto [first, end] = ties.equal_range(at);
        for (auto tie = first; tie != end; ++tie) loose.erase(tie->second.operand);
        // What went through memory is no rival to a product that is at hand.
        if (first != end)
          std::erase_if(loose, [&](ptx::RegisterId reg) { return loaded_.contains(reg); });
        if (!loose.empty()) visit(id, at, loose, first != end);
      }
    }
  }

  // With the registers that they are copied from.
  Registers traced_back(Registers registers) const {
    for (std::size_t before = 0; before != registers.size();) {
      before = registers.size();
      for (const Instruction* copy : copies_) {
        if (copy->opcode != Opcode::st && registers.contains(copy->operands[0].id))
          registers.merge(sources_with_products(*copy));
      }
    }
    return registers;
  }

 private:
  // ptxas may forward a stored value to a load.
  static bool is_copy(const Instruction& instruction) {
    const Opcode opcode = instruction.opcode;
    return opcode == Opcode::mov || opcode == Opcode::neg || opcode == Opcode::selp ||
           (opcode == Opcode::ld && ptx::is_float(instruction.type()));
  }

  Registers sources_with_products(const Instruction& instruction) const {
    Registers found;
    for (const ptx::RegisterId reg : ptx::registers_read(instruction)) {
      if (products_.contains(reg)) found.insert(reg);
    }
    return found;
  }

  void follow(const Instruction& copy) {
    const bool loads = copy.opcode == Opcode::ld;
    if (loads ? !stored_.contains(copy.space) : sources_with_products(copy).empty()) return;
    if (copy.opcode == Opcode::st) stored_.insert(copy.space);
    for (const ptx::RegisterId reg : ptx::registers_written(copy)) {
      products_.insert(reg);
      if (loads) loaded_.insert(reg);
    }
  }

  Blocks blocks_;
  std::vector<const Instruction*> copies_;
  Registers products_;  // that may hold one
  Registers loaded_;
  std::set<ptx::Space> stored_;
};

// The sum of each loose pair, or its product if the sum has a tie to keep.
std::vector<Instruction*> terms_to_pin(ptx::Function& function) {
  std::vector<std::span<const Instruction>> blocks;
  blocks.reserve(function.blocks.size());
  for (const ptx::BasicBlock& block : function.blocks) blocks.emplace_back(block.instructions);
  const Flows flows(blocks);
  std::vector<Instruction*> terms;
  Registers rivals;
  flows.for_each_loose_sum([&](std::size_t id, std::size_t at, Registers loose, bool is_tied) {
    if (is_tied) return rivals.merge(loose);
    terms.push_back(&function.blocks[id].instructions[at]);
  });
  rivals = flows.traced_back(std::move(rivals));
  for (ptx::BasicBlock& block : function.blocks) {
    for (Instruction& term : block.instructions) {
      if (term.opcode == Opcode::mul && is_product(term) && rivals.contains(term.operands[0].id))
        terms.push_back(&term);
    }
  }
  return terms;
}

}  // namespace

Registers loose_registers(Blocks blocks) {
  const Flows flows(blocks);
  Registers all;
  flows.for_each_loose_sum(
      [&](std::size_t, std::size_t, Registers loose, bool) { all.merge(loose); });
  return flows.traced_back(std::move(all));
}

bool is_approximate(const Instruction& instruction) {
  return instruction.has(Modifier::approx) || instruction.has(Modifier::full);
}

namespace {

void expose_approximated_constants(ptx::Function& function) {
  std::vector<unsigned> writes(function.registers.size());
  std::unordered_map<ptx::RegisterId, std::uint64_t> constants;
  for (const ptx::BasicBlock& block : function.blocks) {
    for (const Instruction& instruction : block.instructions) {
      for (const ptx::RegisterId reg : ptx::registers_written(instruction)) ++writes[reg];
      const std::vector<ptx::Operand>& operands = instruction.operands;
      if (instruction.opcode == Opcode::mov && !instruction.guard &&
          operands[0].kind == ptx::Operand::Kind::reg && operands[1].is_literal())
        constants[operands[0].id] = ptx::literal_bits(operands[1], instruction.type());
    }
  }
  for (ptx::BasicBlock& block : function.blocks) {
    for (Instruction& instruction : block.instructions) {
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
}

}  // namespace

Instruction pinned(Instruction term) {
  term.modifiers.insert(term.modifiers.begin(), Modifier::rn);
  term.word_order = {};
  return term;
}

void pin_terms(ptx::Function& function,
               const std::function<bool(const ptx::Function&)>& contracts_alike,
               unsigned questions) {
  expose_approximated_constants(function);
  std::vector<Instruction*> terms = terms_to_pin(function);
  // All at once, and else by halves.
  std::deque<std::span<Instruction*>> groups;
  if (!terms.empty()) groups.emplace_back(terms);
  for (; !groups.empty() && questions > 0; groups.pop_front(), --questions) {
    const std::span<Instruction*> group = groups.front();
    for (Instruction* term : group) *term = pinned(*term);
    if (contracts_alike(function)) continue;
    for (Instruction* term : group) term->modifiers.erase(term->modifiers.begin());
    if (group.size() == 1) continue;
    groups.push_back(group.first(group.size() / 2));
    groups.push_back(group.subspan(group.size() / 2));
  }
}

}  // namespace lanewise::optimize
