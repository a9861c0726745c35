// Integer arithmetic. A 16-bit operation is done in 32 bits, after extending its sources if the
// upper bits matter.
#include "engine/arithmetic/families.hpp"

namespace lanewise::engine::lowering {
namespace {

using enum Primitive;
using ptx::Modifier;
using ptx::Opcode;
using ptx::Type;

Type integer_type(Statement& statement) {
  return statement.type({Type::u16, Type::u32, Type::u64, Type::s16, Type::s32, Type::s64});
}

// Applies an operation on extended values to a scalar, or to each element of a 16-bit pair.
template <class Operation>
void assign_elementwise(Statement& statement, Operation operation) {
  const Type type = statement.type();
  const bool pair = type == Type::u16x2 || type == Type::s16x2;
  if (!pair) integer_type(statement);
  const Term a = statement.source(1, type);
  const Term b = statement.source(2, type);
  const unsigned bits = pair ? 16 : ptx::bits_of(type);
  const auto element = [&](unsigned first) {
    return operation(field(a, first, bits, sign_of(type)), field(b, first, bits, sign_of(type)));
  };
  statement.assign(pair ? emit(join_16, element(0), element(16)) : element(0), type);
}

Term clamp_to_s32(Term wide) { return to_32(saturate(wide, kSigned, 32, kSigned)); }

// a + b, with the carry flag coming in if `carry_in`, and going out if there is a .cc.
Term add_with_carry(Statement& statement, Term a, Term b, bool carry_in) {
  const Term partial = a + b;
  const Term sum =
      carry_in ? partial + select(statement.carry(), a.constant(1), a.constant(0)) : partial;
  if (statement.take(Modifier::cc)) {
    require(ptx::bits_of(statement.type()) >= 32);
    const Term wrapped = less(partial, a, Sign::none);
    statement.set_carry(carry_in ? wrapped | less(sum, partial, Sign::none) : wrapped);
  }
  return sum;
}

// The GPU subtracts by adding the complement, so its carry flag is set when nothing is borrowed.
Term subtract_with_carry(Statement& statement, Term a, Term b, bool carry_in) {
  if (carry_in) return add_with_carry(statement, a, ~b, true);
  if (statement.take(Modifier::cc)) {
    require(ptx::bits_of(statement.type()) >= 32);
    statement.set_carry(emit(not_less_u32, not_less_u64, a, b));
  }
  return a - b;
}

Type doubled(Type type) {
  require(ptx::bits_of(type) < 64);
  if (ptx::bits_of(type) == 16) return ptx::is_signed(type) ? Type::s32 : Type::u32;
  return ptx::is_signed(type) ? Type::s64 : Type::u64;
}

Term wide_product(Term a, Term b, Type type) {
  if (ptx::bits_of(type) == 16) return extended(a, type) * extended(b, type);
  return emit(ptx::is_signed(type) ? mul_wide_s32 : mul_wide_u32, a, b);
}

Term high_product(Term a, Term b, Type type) {
  if (ptx::bits_of(type) == 16) return shift_right(wide_product(a, b, type), 16);
  return ptx::is_signed(type) ? emit(mul_high_s32, mul_high_s64, a, b)
                              : emit(mul_high_u32, mul_high_u64, a, b);
}

}  // namespace

void lower_integer_add(Statement& statement) {
  const Opcode opcode = statement.opcode();
  if (opcode == Opcode::add && ptx::is_packed(statement.type())) {
    return assign_elementwise(statement, [](Term a, Term b) { return a + b; });
  }
  const Type type = integer_type(statement);
  const Term a = statement.source(1, type);
  const Term b = statement.source(2, type);
  const bool adds = opcode == Opcode::add || opcode == Opcode::addc;
  const bool carry_in = opcode == Opcode::addc || opcode == Opcode::subc;
  if (type == Type::s32 && !carry_in && statement.take(Modifier::sat)) {
    const Term x = to_64(a, kSigned);
    const Term y = to_64(b, kSigned);
    return statement.assign(clamp_to_s32(adds ? x + y : x - y), type);
  }
  statement.assign((adds ? add_with_carry : subtract_with_carry)(statement, a, b, carry_in), type);
}

void lower_integer_multiply(Statement& statement) {
  const Opcode opcode = statement.opcode();
  const bool only_24 = opcode == Opcode::mul24 || opcode == Opcode::mad24;
  const Type type = only_24 ? statement.type({Type::u32, Type::s32}) : integer_type(statement);
  const Modifier part = statement.take_one({Modifier::lo, Modifier::hi, Modifier::wide});
  const Type result = part == Modifier::wide ? doubled(type) : type;
  const auto factor = [&](std::size_t index) {
    const Term value = statement.source(index, type);
    return only_24 ? field(value, 0, 24, sign_of(type)) : value;
  };
  const Term a = factor(1);
  const Term b = factor(2);
  const auto product = [&] {
    if (part == Modifier::lo) return a * b;
    if (part == Modifier::wide) return wide_product(a, b, type);
    return only_24 ? to_32(shift_right(wide_product(a, b, type), 16)) : high_product(a, b, type);
  };
  if (opcode == Opcode::mul || opcode == Opcode::mul24) return statement.assign(product(), result);

  const Term c = statement.source(3, result);
  const bool carry_in = opcode == Opcode::madc;
  const bool carries = carry_in || statement.take(Modifier::cc);
  if (!carries && part == Modifier::lo && !a.is_wide()) {
    statement.assign(emit(mad_32, a, b, c), result);
  } else if (!carries && part == Modifier::hi && type == Type::s32 &&
             statement.take(Modifier::sat)) {
    statement.assign(clamp_to_s32(to_64(product(), kSigned) + to_64(c, kSigned)), result);
  } else {
    statement.assign(add_with_carry(statement, product(), c, carry_in), result);
  }
}

void lower_integer_divide(Statement& statement) {
  const bool is_signed = ptx::is_signed(integer_type(statement));
  assign_elementwise(statement, [&](Term a, Term b) {
    if (statement.opcode() == Opcode::div) {
      return is_signed ? emit(div_s32, div_s64, a, b) : emit(div_u32, div_u64, a, b);
    }
    return is_signed ? emit(rem_s32, rem_s64, a, b) : emit(rem_u32, rem_u64, a, b);
  });
}

void lower_integer_extreme(Statement& statement) {
  const Sign sign = sign_of(statement.type());
  const bool relu = sign == kSigned && statement.take(Modifier::relu);
  assign_elementwise(statement, [&](Term a, Term b) {
    const Term extreme = (statement.opcode() == Opcode::min ? minimum : maximum)(a, b, sign);
    return relu ? maximum(extreme, a.constant(0), sign) : extreme;
  });
}

void lower_integer_sign(Statement& statement) {
  const Type type = statement.type({Type::s16, Type::s32, Type::s64});
  const Term a = statement.source(1, type);
  if (statement.opcode() == Opcode::neg) return statement.assign(0 - a, type);
  statement.assign(emit(abs_32, abs_64, extended(a, type)), type);
}

void lower_sad(Statement& statement) {
  const Type type = integer_type(statement);
  assign_elementwise(statement, [&](Term a, Term b) {
    return maximum(a, b, sign_of(type)) - minimum(a, b, sign_of(type)) + statement.source(3, type);
  });
}

void lower_dp4a(Statement& statement) {
  const Type a_type = statement.type({Type::u32, Type::s32}, 0);
  const Type b_type = statement.type({Type::u32, Type::s32}, 1);
  const Term a = statement.source(1, a_type);
  const Term b = statement.source(2, b_type);
  const Term c = statement.source(3, Type::b32);
  const bool a_signed = ptx::is_signed(a_type);
  if (a_type == b_type)
    return statement.assign(emit(a_signed ? dot4_s8 : dot4_u8, a, b, c), a_type);
  statement.assign(emit(dot4_s8_u8, a_signed ? a : b, a_signed ? b : a, c), Type::s32);
}

void lower_dp2a(Statement& statement) {
  const Type a_type = statement.type({Type::u32, Type::s32}, 0);
  const Type b_type = statement.type({Type::u32, Type::s32}, 1);
  const unsigned first = statement.take_one({Modifier::lo, Modifier::hi}) == Modifier::lo ? 0 : 16;
  const Term a = statement.source(1, a_type);
  const Term b = statement.source(2, b_type);
  Term sum = statement.source(3, Type::b32);
  for (unsigned i = 0; i < 2; ++i) {
    sum = emit(mad_32, field(a, 16 * i, 16, sign_of(a_type)),
               field(b, first + 8 * i, 8, sign_of(b_type)), sum);
  }
  statement.assign(sum, Type::b32);
}

}  // namespace lanewise::engine::lowering
