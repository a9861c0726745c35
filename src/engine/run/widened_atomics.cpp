#include "engine/run/widened_atomics.hpp"

#include <algorithm>

namespace lanewise::engine {

bool may_be_widened_atomic(const ptx::Module& module, const ptx::Place& place) {
  using ptx::Modifier;
  using ptx::Opcode;
  const ptx::Function& function = module.functions[place.function];
  const ptx::Instruction& access = ptx::instruction_at(module, place);
  if (access.opcode == Opcode::atom || access.opcode == Opcode::red) {
    return access.has(Modifier::cas) || access.has(Modifier::and_) || access.has(Modifier::or_) ||
           access.has(Modifier::xor_);
  }
  if (access.opcode != Opcode::ld) return false;
  if (access.has(Modifier::relaxed) || access.has(Modifier::acquire)) return true;
  const auto swaps_same_word = [&](const ptx::Instruction& other) {
    return other.opcode == Opcode::atom && other.has(Modifier::cas) &&
           other.operands[1] == access.operands[1];
  };
  return std::ranges::any_of(instructions_of(function), swaps_same_word);
}

}  // namespace lanewise::engine
