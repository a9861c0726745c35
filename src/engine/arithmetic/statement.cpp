#include "engine/arithmetic/statement.hpp"

#include <algorithm>

namespace lanewise::engine::lowering {
namespace {

constexpr std::size_t kMostParts = 64;  // that a mask can keep track of

bool is_scalar(const ptx::Operand& operand) { return operand.elements.empty() && !operand.address; }

bool saw_all(u64 seen, std::size_t count) {
  return count <= kMostParts && (seen & low_bits(count)) == low_bits(count);
}

}  // namespace

ptx::Type Statement::type(std::size_t index) {
  seen_types_ |= u64{1} << index;
  return instruction_.types.at(index);
}

ptx::Type Statement::type(std::initializer_list<ptx::Type> allowed, std::size_t index) {
  require(std::ranges::find(allowed, type(index)) != allowed.end());
  return type(index);
}

bool Statement::take(ptx::Modifier modifier) {
  const std::vector<ptx::Modifier>& modifiers = instruction_.modifiers;
  bool found = false;
  for (std::size_t i = 0; i < std::min(modifiers.size(), kMostParts); ++i) {
    if (modifiers[i] != modifier) continue;
    seen_modifiers_ |= u64{1} << i;
    found = true;
  }
  return found;
}

std::optional<ptx::Modifier> Statement::take_any(std::initializer_list<ptx::Modifier> modifiers) {
  for (const ptx::Modifier modifier : modifiers) {
    if (take(modifier)) return modifier;
  }
  return std::nullopt;
}

ptx::Modifier Statement::take_one(std::initializer_list<ptx::Modifier> modifiers) {
  const std::optional<ptx::Modifier> found = take_any(modifiers);
  require(found.has_value());
  return *found;
}

Rounding Statement::take_rounding() {
  using enum ptx::Modifier;
  switch (take_any({rn, rz, rm, rp}).value_or(rn)) {
    case rz: return Rounding::zero;
    case rm: return Rounding::down;
    case rp: return Rounding::up;
    default: return Rounding::nearest;
  }
}

const ptx::Operand& Statement::operand(std::size_t index) {
  require(index < operand_count());
  seen_operands_ |= u64{1} << index;
  return instruction_.operands[index];
}

Term Statement::source(const ptx::Operand& operand, ptx::Type type) {
  require(is_scalar(operand) && operand.kind != ptx::Operand::Kind::sink);
  return {&builder_, builder_.source(operand, type)};
}

void Statement::assign(const ptx::Operand& destination, Term value, ptx::Type type) {
  using enum ptx::Operand::Kind;
  require(is_scalar(destination) && (destination.kind == reg || destination.kind == sink));
  writes_.push_back({&destination, value.value, type});
}

void Statement::commit() {
  const auto& types = instruction_.types;
  require(saw_all(seen_types_, std::ranges::find(types, ptx::Type::none) - types.begin()));
  require(saw_all(seen_modifiers_, instruction_.modifiers.size()));
  require(saw_all(seen_operands_, operand_count()));
  for (const Write& write : writes_) builder_.assign(*write.destination, write.value, write.type);
  if (carry_) builder_.set_carry(*carry_);
}

}  // namespace lanewise::engine::lowering
