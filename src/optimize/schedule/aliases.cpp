#include "optimize/schedule/aliases.hpp"

#include <algorithm>

#include "ptx/opcodes.hpp"

namespace lanewise::optimize {

using ptx::Instruction;
using ptx::Opcode;
using ptx::Operand;
using ptx::Space;
using Kind = Operand::Kind;

bool is_plain_access(const Instruction& instruction) {
  const Opcode opcode = instruction.opcode;
  return (opcode == Opcode::ld || opcode == Opcode::ldu || opcode == Opcode::st) &&
         !ptx::effects_of(instruction).ordered && !instruction.has(ptx::Modifier::bulk);
}

const Operand& address_of(const Instruction& access) {
  return *std::ranges::find_if(access.operands, &Operand::address);
}

bool Aliases::Provenance::add(const Provenance& other) {
  const auto before = std::tuple(roots.size(), is_unknown, is_scaled);
  roots.insert(other.roots.begin(), other.roots.end());
  is_unknown |= other.is_unknown;
  is_scaled |= other.is_scaled;
  return before != std::tuple(roots.size(), is_unknown, is_scaled);
}

Aliases::Aliases(const ptx::Module& module, const ptx::Function& kernel, NoAlias assertion)
    : module_(module),
      kernel_(kernel),
      assertion_(std::move(assertion)),
      registers_(kernel.registers.size()) {
  for (bool grew = true; grew;) {
    grew = false;
    for (const ptx::BasicBlock& block : kernel.blocks) {
      for (const Instruction& instruction : block.instructions) {
        const Provenance result = of_result(instruction);
        for (const ptx::RegisterId reg : ptx::registers_written(instruction)) {
          if (kernel.registers[reg].type != ptx::Type::pred) grew |= registers_[reg].add(result);
        }
      }
    }
  }
  for (const ptx::BasicBlock& block : kernel.blocks) {
    for (const Instruction& instruction : block.instructions) {
      if (!ptx::effects_of(instruction).writes_memory) continue;
      const Opcode opcode = instruction.opcode;
      if (opcode == Opcode::st || opcode == Opcode::atom || opcode == Opcode::red) {
        writes_.push_back(&instruction);
      } else {
        writes_anywhere_ = true;
      }
    }
  }
}

Aliases::Provenance Aliases::of_operand(const Operand& operand) const {
  Provenance provenance;
  if (operand.kind == Kind::reg && operand.id < registers_.size()) return registers_[operand.id];
  if (operand.kind == Kind::variable) provenance.roots = {{Root::Kind::variable, operand.id}};
  if (operand.kind == Kind::module_variable)
    provenance.roots = {{Root::Kind::module_variable, operand.id}};
  for (const Operand& element : operand.elements) provenance.add(of_operand(element));
  return provenance;
}

// A pointer has 64 bits, unless it points to a variable. What has no roots is an index, or unknown.
Aliases::Provenance Aliases::of_result(const Instruction& instruction) const {
  if (!ptx::writes_first_operand(instruction)) return {};
  const bool is_wide = ptx::bits_of(instruction.type()) >= 64 && !ptx::is_float(instruction.type());
  if (instruction.opcode == Opcode::ld && instruction.space == Space::param && is_wide) {
    const Operand& address = instruction.operands[1];
    const Operand formal{.kind = Kind::variable, .id = address.id};
    if (address.kind == Kind::variable && instruction.vector_width() == 1 &&
        std::ranges::count(kernel_.parameters, formal) != 0)
      return {{{Root::Kind::parameter, address.id, address.value}}};
  }
  if (ptx::effects_of(instruction).reads_memory) return {.is_unknown = is_wide};

  Provenance result;
  const Opcode opcode = instruction.opcode;
  const bool multiplies = opcode == Opcode::mul || opcode == Opcode::mad || opcode == Opcode::shl;
  for (std::size_t at = 1; at < instruction.operands.size(); ++at) {
    const Provenance source = of_operand(instruction.operands[at]);
    const auto is_one = [](const Operand& factor) {
      return factor.is_literal() && (factor.value | 1) == 1;
    };
    const bool by_constant =
        multiplies && instruction.operands[2].is_literal() && !is_one(instruction.operands[2]);
    if (!(by_constant && at == 1) || source.is_scaled) result.add(source);
  }
  result.is_scaled |= opcode == Opcode::shr || opcode == Opcode::div;
  // Two halves may be those of any pointer.
  result.is_unknown |=
      opcode == Opcode::mov && is_wide && !instruction.operands[1].elements.empty();
  return result;
}

bool Aliases::are_apart(const Root& first, const Root& second) const {
  if (first == second) return false;
  const std::array roots{first, second};
  const auto parameters = std::ranges::count(roots, Root::Kind::parameter, &Root::kind);
  if (parameters == 2) {
    return assertion_.holds &&
           !(assertion_.exceptions.contains(first) && assertion_.exceptions.contains(second));
  }
  const auto variable = [&](const Root& root) -> const ptx::Variable& {
    return (root.kind == Root::Kind::variable ? kernel_.variables : module_.variables)[root.id];
  };
  // The host cannot know an address in shared or local memory.
  if (parameters == 1) {
    const Space space = variable(first.kind == Root::Kind::parameter ? second : first).space;
    return space == Space::shared || space == Space::local;
  }
  // All dynamic shared arrays start at one address.
  return !std::ranges::all_of(
      roots, [&](const Root& root) { return variable(root).linkage == ptx::Linkage::external; });
}

bool Aliases::may_overlap(const Instruction& first, const Instruction& second) const {
  const auto is_read_only = [](const Instruction& access) {
    return access.space == Space::constant || access.has(ptx::Modifier::nc);
  };
  const auto window = [](Space space) {
    return space == Space::shared_cluster ? Space::shared : space;
  };
  if (is_read_only(first) || is_read_only(second)) return false;
  if (first.space != Space::generic && second.space != Space::generic &&
      window(first.space) != window(second.space))
    return false;
  const Provenance a = of_operand(address_of(first));
  const Provenance b = of_operand(address_of(second));
  // In shared and local memory a parameter is an offset from something else.
  const auto is_vague = [](const Instruction& access, const Provenance& from) {
    const bool is_global = access.space == Space::global || access.space == Space::generic;
    return from.is_unknown || from.roots.empty() ||
           (!is_global && from.roots.begin()->kind == Root::Kind::parameter);
  };
  if (is_vague(first, a) || is_vague(second, b)) return true;
  return std::ranges::any_of(a.roots, [&](const Root& root) {
    return std::ranges::any_of(b.roots, [&](const Root& other) { return !are_apart(root, other); });
  });
}

bool Aliases::reads_constant_data(const Instruction& load) const {
  return !writes_anywhere_ && std::ranges::none_of(writes_, [&](const Instruction* write) {
    return may_overlap(load, *write);
  });
}

}  // namespace lanewise::optimize
