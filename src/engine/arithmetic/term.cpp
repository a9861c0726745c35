#include "engine/arithmetic/term.hpp"

namespace lanewise::engine::lowering {

using enum Primitive;

namespace {

bool is_predicate(Term a) { return a.value.width == Width::b1; }

}  // namespace

Term Term::constant(u64 pattern, Width width) const {
  Term result{builder, {0, width}};
  result.value = builder->constant(pattern & low_bits(result.bits()), width);
  return result;
}

Term Term::real(double number) const {
  return constant(is_wide() ? to_bits(number) : to_bits(static_cast<float>(number)));
}

Term operator+(Term a, Term b) { return emit(add_32, add_64, a, b); }
Term operator-(Term a, Term b) { return emit(sub_32, sub_64, a, b); }
Term operator*(Term a, Term b) { return emit(mul_32, mul_64, a, b); }
Term operator&(Term a, Term b) { return emit(is_predicate(a) ? and_1 : and_32, and_64, a, b); }
Term operator|(Term a, Term b) { return emit(is_predicate(a) ? or_1 : or_32, or_64, a, b); }
Term operator^(Term a, Term b) { return emit(is_predicate(a) ? xor_1 : xor_32, xor_64, a, b); }
Term operator~(Term a) { return is_predicate(a) ? emit(not_1, a) : a ^ ~u64{0}; }
Term operator<<(Term a, Term count) { return emit(shl_32, shl_64, a, count); }

Term shift_right(Term a, Term count, Sign sign) {
  return sign == Sign::none ? emit(shr_u32, shr_u64, a, count) : emit(shr_s32, shr_s64, a, count);
}

Term equal(Term a, Term b) { return emit(equal_32, equal_64, a, b); }

Term less(Term a, Term b, Sign sign) {
  return sign == Sign::none ? emit(less_u32, less_u64, a, b) : emit(less_s32, less_s64, a, b);
}

Term select(Term condition, Term if_true, Term if_false) {
  return emit(select_32, select_64, if_true, if_false, condition);
}

Term minimum(Term a, Term b, Sign sign) {
  if (a.is_wide()) return select(less(a, b, sign), a, b);
  return emit(sign == Sign::none ? min_u32 : min_s32, a, b);
}

Term maximum(Term a, Term b, Sign sign) {
  if (a.is_wide()) return select(less(a, b, sign), b, a);
  return emit(sign == Sign::none ? max_u32 : max_s32, a, b);
}

Term merge(Term ones, Term zeros, Term mask) { return emit(merge_32, merge_64, ones, zeros, mask); }

Term field(Term a, unsigned first, unsigned bits, Sign sign) {
  if (first + bits == a.bits()) return shift_right(a, first, sign);
  if (sign == Sign::none) return shift_right(a, first) & low_bits(bits);
  if (first == 0 && !a.is_wide() && bits == 8) return emit(sign_extend_8, a);
  if (first == 0 && !a.is_wide() && bits == 16) return emit(sign_extend_16, a);
  return shift_right(a << (a.bits() - first - bits), a.bits() - bits, sign);
}

Term to_64(Term a, Sign sign) {
  return a.is_wide() ? a : emit(sign == Sign::none ? zero_extend_32 : sign_extend_32, a);
}

Term to_32(Term a) { return a.is_wide() ? emit(low_half, a) : a; }

Term saturate(Term a, Sign sign, unsigned bits, Sign range) {
  const auto digits = [](unsigned all, Sign how) { return how == Sign::none ? all : all - 1; };
  const u64 highest = low_bits(digits(bits, range));
  const bool narrower = digits(bits, range) < digits(a.bits(), sign);
  if (narrower) a = minimum(a, a.constant(highest), sign);
  if (sign == Sign::none) return a;
  if (range == Sign::none) return maximum(a, a.constant(0), sign);
  return narrower ? maximum(a, a.constant(~highest), sign) : a;
}

}  // namespace lanewise::engine::lowering
