#include "optimize/fuse/selects.hpp"

namespace lanewise::optimize {

using ptx::Operand;
using ptx::Type;

Selector::Key Selector::key_of(const Operand& operand) {
  return {operand.kind, operand.negated, operand.id, operand.value,
          operand.kind == Operand::Kind::reg ? versions_[operand.id] : 0};
}

Operand Selector::select(Builder build, const Operand& first, const Operand& second, Type type) {
  if (first == second) return first.negated ? first : build.in_register(first, type);
  const auto key = std::tuple(key_of(first), key_of(second), type);
  if (const auto found = known_.find(key); found != known_.end()) return found->second;
  const Operand side = register_operand(side_);
  if (type == Type::pred) {
    if (first.is_literal() && second.is_literal()) return register_operand(side_, first.value == 0);
    // ptxas makes one instruction of any function of three predicates.
    return known_[key] = build.compute(
               "or.pred",
               {build.both(side, first), build.both(register_operand(side_, true), second)});
  }
  const auto source = [&](const Operand& value) {
    return value.is_literal() ? value : build.in_register(value, type);
  };
  return known_[key] = build.compute(transform::with_type("selp", type),
                                     {source(first), source(second), side});
}

}  // namespace lanewise::optimize
