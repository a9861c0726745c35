#include "transform/builder.hpp"

#include "ptx/syntax/words.hpp"

namespace lanewise::transform {

using ptx::Operand, ptx::Type;

Operand register_operand(ptx::RegisterId id, bool negated) {
  return {.kind = Operand::Kind::reg, .negated = negated, .id = id};
}

Operand literal(std::int64_t value) { return {.kind = Operand::Kind::integer, .value = value}; }

Operand special(ptx::Special first, unsigned dimension) {
  return {.kind = Operand::Kind::special, .id = static_cast<std::uint32_t>(first) + dimension};
}

Operand address(Operand base, std::int64_t offset) {
  base.address = true;
  base.value = offset;
  return base;
}

Operand guard_of(const ptx::Instruction& instruction) {
  const ptx::Guard& guard = instruction.guard;
  return guard ? register_operand(guard.predicate, guard.negated) : literal(1);
}

Type untyped(Type type) {
  if (type == Type::pred) return type;
  const unsigned bits = ptx::bits_of(type);
  return bits <= 16 ? Type::b16 : bits == 32 ? Type::b32 : Type::b64;
}

std::string with_type(std::string_view mnemonic, Type type) {
  return std::string(mnemonic).append(".").append(ptx::info(type).name);
}

void Builder::emit(std::string_view mnemonic, std::vector<Operand> operands, ptx::Guard guard) {
  ptx::Instruction& added = flow_->blocks[block_].code.emplace_back(ptx::decode_mnemonic(mnemonic));
  added.operands = std::move(operands);
  added.guard = guard;
  added.line = line_;
  added.origin = origin_;
}

Operand Builder::compute(std::string_view mnemonic, std::vector<Operand> sources) {
  emit(mnemonic, std::move(sources));
  ptx::Instruction& added = flow_->blocks[block_].code.back();
  Type type = added.opcode == ptx::Opcode::setp ? Type::pred : untyped(added.type());
  if (added.has(ptx::Modifier::wide)) type = type == Type::b16 ? Type::b32 : Type::b64;
  return *added.operands.insert(added.operands.begin(),
                                register_operand(flow_->add_register(type)));
}

Operand Builder::in_register(const Operand& value, Type type) {
  if (value.kind != Operand::Kind::reg) return compute(with_type("mov", type), {value});
  Operand reg = register_operand(value.id);
  if (value.negated) return compute(with_type("not", type), {reg});
  if (value.value == 0) return reg;
  return compute(type == Type::b64 ? "add.s64" : "add.s32", {reg, literal(value.value)});
}

Operand Builder::both(const Operand& first, const Operand& second) {
  return compute("and.pred", {in_register(first, Type::pred), in_register(second, Type::pred)});
}

Operand Builder::linear_id(ptx::Special id_x, ptx::Special size_x, unsigned rank) {
  Operand id = compute("mov.u32", {special(id_x, rank - 1)});
  for (unsigned d = rank - 1; d-- > 0;) {
    id = compute("mad.lo.u32", {id, compute("mov.u32", {special(size_x, d)}),
                                compute("mov.u32", {special(id_x, d)})});
  }
  return id;
}

Operand Builder::global_pointer(const Operand& parameter) {
  return compute("cvta.to.global.u64", {compute("ld.param.u64", {address(parameter)})});
}

}  // namespace lanewise::transform
