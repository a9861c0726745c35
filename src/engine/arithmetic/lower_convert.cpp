// cvt. A float source is first widened, exactly, to f32 or f64, and is then rounded only once.
#include <optional>

#include "engine/arithmetic/families.hpp"
#include "engine/arithmetic/float_terms.hpp"

namespace lanewise::engine::lowering {
namespace {

using enum Primitive;
using ptx::Modifier;
using ptx::Type;

constexpr unsigned kTf32Padding = 13;  // tf32 stands in the upper bits of an f32

Type integer_type(Statement& statement, std::size_t index) {
  return statement.type(
      {Type::u8, Type::u16, Type::u32, Type::u64, Type::s8, Type::s16, Type::s32, Type::s64},
      index);
}

Type scalar_float_type(Statement& statement, std::size_t index) {
  return statement.type({Type::f16, Type::bf16, Type::f32, Type::f64}, index);
}

// .ftz concerns f32 sources and results alone.
bool take_ftz(Statement& statement) {
  return (statement.type(0) == Type::f32 || statement.type(1) == Type::f32) &&
         statement.take(Modifier::ftz);
}

// Element `index` of the float source, as an f32 or f64. Two f32 operands come highest first.
Term float_source(Statement& statement, unsigned index, unsigned count) {
  const Type type = statement.type(1);
  if (ptx::is_packed(type)) {
    require(element_count(type) == count);
    return element_of(statement.source(1, type), type, index);
  }
  const Term a = element_of(statement.source(count - index, type), type, 0);
  return take_ftz(statement) && type == Type::f32 ? emit(flush_f32, a) : a;
}

std::optional<Modifier> take_integer_rounding(Statement& statement) {
  return statement.take_any({Modifier::rni, Modifier::rzi, Modifier::rmi, Modifier::rpi});
}

Term integral(Modifier rounding, Term a) {
  switch (rounding) {
    case Modifier::rni: return emit(rint_f32, rint_f64, a);
    case Modifier::rzi: return emit(trunc_f32, trunc_f64, a);
    case Modifier::rmi: return emit(floor_f32, floor_f64, a);
    default: return emit(ceil_f32, ceil_f64, a);
  }
}

void integer_to_integer(Statement& statement) {
  const Type to = integer_type(statement, 0);
  const Type from = integer_type(statement, 1);
  const bool clamp = statement.take(Modifier::sat);
  Term a = statement.source(1, from);
  if (clamp || ptx::bits_of(to) > ptx::bits_of(from)) a = extended(a, from);
  if (clamp) a = saturate(a, sign_of(from), ptx::bits_of(to), sign_of(to));
  statement.assign(ptx::bits_of(to) == 64 ? to_64(a, sign_of(from)) : to_32(a), to);
}

void float_to_integer(Statement& statement) {
  const Type to = integer_type(statement, 0);
  scalar_float_type(statement, 1);
  const std::optional<Modifier> rounding = take_integer_rounding(statement);
  require(rounding.has_value());
  statement.take(Modifier::sat);  // implied
  Term a = float_source(statement, 0, 1);
  if (rounding != Modifier::rzi) a = integral(*rounding, a);

  const unsigned bits = ptx::bits_of(to);
  const bool is_signed = ptx::is_signed(to);
  if (bits == 64) {
    const Term wide = a.is_wide() ? a : emit(f32_to_f64, a);
    return statement.assign(emit(is_signed ? f64_to_s64 : f64_to_u64, wide), to);
  }
  Term result = is_signed ? emit(f32_to_s32, f64_to_s32, a) : emit(f32_to_u32, f64_to_u32, a);
  result = saturate(result, sign_of(to), bits, sign_of(to));
  if (a.is_wide() && bits < 32) {
    result = select(emit(unordered_f64, a, a), a.word(u64{1} << (bits - 1)), result);
  }
  statement.assign(result, to);
}

Term rounded_integer(Term a, Sign sign, Conversion to) {
  const bool is_signed = sign == kSigned;
  const bool nearest = to.rounding == Rounding::nearest;
  // An integer that f32 cannot hold is infinite in f16, so the first of two roundings does no harm.
  if (nearest && (to.format == Format::f32 || to.format == Format::f16)) {
    return narrowed(is_signed ? emit(s32_to_f32, s64_to_f32, a) : emit(u32_to_f32, u64_to_f32, a),
                    to);
  }
  if (!a.is_wide() || (nearest && to.format == Format::f64)) {
    const Term wide = is_signed ? emit(s32_to_f64, s64_to_f64, a) : emit(u32_to_f64, u64_to_f64, a);
    return to.format == Format::f64 ? wide : narrowed(wide, to);
  }
  const Term result = emit(is_signed ? s64_to_format : u64_to_format, a, a.word(to.encode()));
  return to.format == Format::f64 ? result : to_32(result);
}

void integer_to_float(Statement& statement) {
  const Type to = scalar_float_type(statement, 0);
  const Type from = integer_type(statement, 1);
  take_ftz(statement);  // no integer is subnormal
  Term a = extended(statement.source(1, from), from);
  if (statement.take(Modifier::sat)) a = saturate(a, sign_of(from), 1, Sign::none);
  statement.assign(rounded_integer(a, sign_of(from), {format_of(to), statement.take_rounding()}),
                   to);
}

// Stochastic rounding adds random bits to the ones that are about to be cut off, and truncates.
Term stochastic(Statement& statement, Term a, unsigned index, Conversion to) {
  require(!a.is_wide() && (to.format == Format::f16 || to.format == Format::bf16));
  const bool f16 = to.format == Format::f16;
  const Term random = field(statement.source(3, Type::b32), 16 * index, f16 ? 13 : 16, Sign::none);
  const Term magnitude = a & ~kSign32;
  const Term finite = less(magnitude, a.word(kInfinity32), Sign::none);
  const Term raised = minimum(magnitude + random, a.word(kInfinity32), Sign::none);
  // Truncation stops at the largest finite value, so a carry past it is made infinite here.
  const Term in_range = less(raised, a.real(f16 ? 0x1p16 : 0x1.fffffep127), Sign::none);
  const Term bounded = f16 ? select(in_range, raised, a.word(kInfinity32)) : raised;
  to.rounding = Rounding::zero;
  return narrowed(select(finite, merge(a, bounded, a.word(kSign32)), a), to);
}

// A NaN keeps its sign and payload on the way to f64, which an f16's would lose as an f32.
Term widened_to_f64(Statement& statement, Term a) {
  const Type from = statement.type(1);
  if (a.is_wide()) return a;
  // ptxas flushes with a multiplication, which makes a NaN canonical.
  if (from == Type::f32 && take_ftz(statement))
    return emit(f32_to_f64, emit(mul_f32, a, a.real(1)));
  if (from != Type::f16) return emit(f32_to_f64, a);
  const Term half = statement.source(1, from);
  const Term nan = ((half << 16) & kSign32) | ((half & 0x7FFF) << 13) | a.word(kInfinity32);
  return emit(f32_to_f64, select(emit(unordered_f32, a, a), nan, a));
}

Term converted_element(Statement& statement, Type type, unsigned index) {
  Term a = float_source(statement, index, element_count(type));
  if (const std::optional<Modifier> rounding = take_integer_rounding(statement)) {
    a = integral(*rounding, a);
  }
  // 0 and 1 are in every format, so clamping may come before rounding.
  if (statement.take(Modifier::sat)) a = saturated(a);
  if (statement.take(Modifier::relu)) a = rectified(a);

  const bool away = statement.take(Modifier::rna);
  const Conversion to{format_of(type), away ? Rounding::nearest_away : statement.take_rounding(),
                      statement.take(Modifier::satfinite)};
  if (to.format == Format::f64) return widened_to_f64(statement, a);
  if (statement.take(Modifier::rs)) return stochastic(statement, a, index, to);
  Term result = narrowed(a, to);
  // The directed roundings make a NaN canonical, as the arithmetic that shares them needs.
  if (a.is_wide() && to.format == Format::f32 && to.rounding != Rounding::nearest)
    result = select(emit(unordered_f64, a, a), emit(f64_to_f32, a), result);
  if (to.format == Format::tf32) return result << kTf32Padding;
  const bool flush = take_ftz(statement) && type == Type::f32 && statement.type(1) != Type::f32;
  return flush ? emit(flush_f32, result) : result;
}

// ue8m0 is an f32's exponent field alone: 0 stands for 2^-127, and 255 for NaN.
Term to_ue8m0(Statement& statement, Term a) {
  constexpr u32 kLeastScale = 0x0040'0000;
  const Term magnitude = a & ~kSign32;
  Term code = shift_right(magnitude, 23);
  if (statement.take_one({Modifier::rz, Modifier::rp}) == Modifier::rp) {
    const Term above_least = less(a.word(kLeastScale), magnitude, Sign::none);
    code = select(above_least, shift_right(magnitude + low_bits(23), 23), a.word(0));
  }
  code = minimum(code, a.word(statement.take(Modifier::satfinite) ? 0xFE : 0xFF), Sign::none);
  return select(emit(unordered_f32, a, a), a.word(0xFF), code);
}

Term bf16_from_ue8m0(Statement& statement, unsigned index) {
  statement.take_one({Modifier::rn});
  const Term code = field(statement.source(1, Type::ue8m0x2), 8 * index, 8, Sign::none);
  const Term number = maximum(code << 7, code.word(0x40), Sign::none);
  return select(equal(code, 0xFF), code.word(kCanonicalNan16), number);
}

void float_to_float(Statement& statement) {
  const Type to = statement.type(0);
  const Type from = statement.type(1);
  require(element_count(to) <= 2 && to != Type::f32x2 && from != Type::f32x2);
  require(from != Type::ue8m0x2 || to == Type::bf16x2);
  const auto element = [&](unsigned index) {
    if (to == Type::ue8m0x2) return to_ue8m0(statement, float_source(statement, index, 2));
    if (from == Type::ue8m0x2) return bf16_from_ue8m0(statement, index);
    return converted_element(statement, to, index);
  };
  if (element_count(to) == 1) return statement.assign(element(0), to);
  require(from != Type::f64);
  const unsigned bits = ptx::bits_of(to) / 2;
  const Term low = element(0);
  const Term high = element(1);
  statement.assign(bits == 16 ? emit(join_16, low, high) : low | (high << bits), to);
}

void pack_integers(Statement& statement) {
  const Type to = statement.type(
      {Type::u2, Type::s2, Type::u4, Type::s4, Type::u8, Type::s8, Type::u16, Type::s16});
  const Type from = statement.type({Type::s32}, 1);
  statement.take_one({Modifier::sat});
  const unsigned bits = ptx::bits_of(to);
  const auto element = [&](std::size_t index) {
    return saturate(statement.source(index, from), kSigned, bits, sign_of(to)) & low_bits(bits);
  };
  Term result = (element(1) << bits) | element(2);
  if (bits < 16)
    result = result | (statement.source(3, statement.type({Type::b32}, 2)) << 2 * bits);
  statement.assign(result, Type::u32);
}

}  // namespace

void lower_cvt(Statement& statement) {
  if (statement.take(Modifier::pack)) return pack_integers(statement);
  const bool from_float = ptx::is_float(statement.type(1));
  if (ptx::is_float(statement.type(0))) {
    return from_float ? float_to_float(statement) : integer_to_float(statement);
  }
  from_float ? float_to_integer(statement) : integer_to_integer(statement);
}

}  // namespace lanewise::engine::lowering
