// Expressions over a Builder's values, so that lowering reads like the manual's pseudocode.
//
// Each operation picks its primitive by the width of its first operand. A plain integer stands for
// a constant of that width. Shifts clamp as PTX's do, and their counts are 32 bits wide.
#pragma once

#include <concepts>
#include <cstdint>

#include "engine/arithmetic/bits.hpp"
#include "engine/arithmetic/lowering.hpp"

namespace lanewise::engine::lowering {

struct Term {
  Builder* builder = nullptr;
  Value value;

  bool is_wide() const { return value.width == Width::b64; }
  unsigned bits() const { return is_wide() ? 64 : value.width == Width::b1 ? 1 : 32; }

  Term constant(u64 pattern, Width width) const;
  Term constant(u64 pattern) const { return constant(pattern, value.width); }
  Term word(u64 pattern) const { return constant(pattern, Width::b32); }
  // A float constant, in 32 or 64 bits as this term is.
  Term real(double number) const;
};

template <std::same_as<Term>... Rest>
Term emit(Primitive primitive, Term first, Rest... rest) {
  return {first.builder, first.builder->apply(primitive, {first.value, rest.value...})};
}

// The same, choosing between a primitive's forms for 32 and 64 bits.
template <std::same_as<Term>... Rest>
Term emit(Primitive narrow, Primitive wide, Term first, Rest... rest) {
  return emit(first.is_wide() ? wide : narrow, first, rest...);
}

enum class Sign : u8 { none, twos_complement };
inline constexpr Sign kSigned = Sign::twos_complement;

constexpr Sign sign_of(ptx::Type type) {
  return ptx::is_signed(type) ? Sign::twos_complement : Sign::none;
}

Term operator+(Term a, Term b);
Term operator-(Term a, Term b);
Term operator*(Term a, Term b);
Term operator&(Term a, Term b);  // these four take predicates too
Term operator|(Term a, Term b);
Term operator^(Term a, Term b);
Term operator~(Term a);
Term operator<<(Term a, Term count);
Term shift_right(Term a, Term count, Sign sign);

inline Term operator+(Term a, u64 b) { return a + a.constant(b); }
inline Term operator-(u64 a, Term b) { return b.constant(a) - b; }
inline Term operator&(Term a, u64 b) { return a & a.constant(b); }
inline Term operator^(Term a, u64 b) { return a ^ a.constant(b); }
inline Term operator<<(Term a, unsigned count) { return count == 0 ? a : a << a.word(count); }
inline Term shift_right(Term a, unsigned count, Sign sign = Sign::none) {
  return count == 0 ? a : shift_right(a, a.word(count), sign);
}

Term equal(Term a, Term b);
inline Term equal(Term a, u64 b) { return equal(a, a.constant(b)); }
Term less(Term a, Term b, Sign sign);
Term select(Term condition, Term if_true, Term if_false);
Term minimum(Term a, Term b, Sign sign);
Term maximum(Term a, Term b, Sign sign);

// The bits of `ones` where the mask has ones, and of `zeros` elsewhere.
Term merge(Term ones, Term zeros, Term mask);

// `bits` bits from `first` on, extended to the term's width.
Term field(Term a, unsigned first, unsigned bits, Sign sign);

// A value of an integer type with all the bits of its storage defined.
inline Term extended(Term a, ptx::Type type) {
  return field(a, 0, ptx::bits_of(type), sign_of(type));
}

// Between 32 and 64 bits, if the term is not that wide already.
Term to_64(Term a, Sign sign);
Term to_32(Term a);

// Clamps `a`, which is read with `sign`, to the range of an integer of `bits` bits.
Term saturate(Term a, Sign sign, unsigned bits, Sign range);

}  // namespace lanewise::engine::lowering
