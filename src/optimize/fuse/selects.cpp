#include "optimize/fuse/selects.hpp"

namespace lanewise::optimize {

using ptx::Opcode;
using ptx::Operand;
using ptx::Type;

void Selector::move_to(BlockId block, const ptx::Instruction& place) {
  block_ = block;
  place_.line = place.line;
  place_.origin = place.origin;
}

Selector::Key Selector::key_of(const Operand& operand) {
  return {operand.kind, operand.negated, operand.id, operand.value,
          operand.kind == Operand::Kind::reg ? versions_[operand.id] : 0};
}

RegisterId Selector::emit(Opcode opcode, Type type, std::vector<Operand> sources) {
  const RegisterId result = flow_->add_register(type);
  sources.insert(sources.begin(), register_operand(result));
  if (opcode == Opcode::add) type = type == Type::b64 ? Type::s64 : Type::s32;
  flow_->blocks[block_].code.push_back(make_instruction(place_, opcode, type, std::move(sources)));
  return result;
}

RegisterId Selector::plain(const Operand& value, Type type) {
  if (value.kind != Operand::Kind::reg) return emit(Opcode::mov, type, {value});
  if (value.negated) return emit(Opcode::not_, type, {register_operand(value.id)});
  if (value.value == 0) return value.id;
  return emit(Opcode::add, type, {register_operand(value.id), integer_operand(value.value)});
}

RegisterId Selector::both(const Operand& first, const Operand& second) {
  return emit(
      Opcode::and_, Type::pred,
      {register_operand(plain(first, Type::pred)), register_operand(plain(second, Type::pred))});
}

// ptxas makes one instruction of any function of three predicates.
Operand Selector::select_predicate(const Operand& first, const Operand& second) {
  if (first.is_literal() && second.is_literal()) return register_operand(side_, first.value == 0);
  return register_operand(emit(Opcode::or_, Type::pred,
                               {register_operand(both(register_operand(side_), first)),
                                register_operand(both(register_operand(side_, true), second))}));
}

Operand Selector::select(const Operand& first, const Operand& second, Type type) {
  if (first == second) return first.negated ? first : register_operand(plain(first, type));
  const auto key = std::tuple(key_of(first), key_of(second), type);
  if (const auto found = known_.find(key); found != known_.end()) return found->second;
  if (type == Type::pred) return known_[key] = select_predicate(first, second);
  const auto source = [&](const Operand& value) {
    return value.is_literal() ? value : register_operand(plain(value, type));
  };
  return known_[key] = register_operand(
             emit(Opcode::selp, type, {source(first), source(second), register_operand(side_)}));
}

}  // namespace lanewise::optimize
