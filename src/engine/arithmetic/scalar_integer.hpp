// The reference definitions of the primitives on predicates, integers and bits, for one lane.
#pragma once

#include <algorithm>
#include <bit>
#include <type_traits>

#include "engine/arithmetic/bits.hpp"

namespace lanewise::engine::scalar {

// What holds at every width.
template <class T>
T copy(T a) {
  return a;
}
template <class T>
T minimum(T a, T b) {
  return std::min(a, b);
}
template <class T>
T maximum(T a, T b) {
  return std::max(a, b);
}
template <class T>
T merge(T ones, T zeros, T mask) {
  return (ones & mask) | (zeros & ~mask);
}
template <class T>
T select(T a, T b, bool condition) {
  return condition ? a : b;
}
template <class T>
bool not_less(T a, T b) {
  return !(a < b);
}

template <class T, class Wide>
T mul_high(T a, T b) {
  return static_cast<T>(Wide{a} * b >> 8 * sizeof(T));
}

// Division by zero gives all ones, for the remainder too, and the least integer over -1 wraps.
template <class T>
T quotient(T a, T b) {
  if (b == 0) return ~T{0};
  if (std::is_signed_v<T> && b == ~T{0}) return static_cast<T>(0 - static_cast<u64>(a));
  return a / b;
}

template <class T>
T remainder(T a, T b) {
  if (b == 0) return ~T{0};
  return std::is_signed_v<T> && b == ~T{0} ? 0 : a % b;
}

// A count past the width shifts everything out.
template <class T>
T shift_left(T a, u32 count) {
  return count < 8 * sizeof(T) ? a << count : 0;
}

template <class T>
T shift_right(T a, u32 count) {
  constexpr u32 kLast = 8 * sizeof(T) - 1;
  return count <= kLast || std::is_signed_v<T> ? a >> std::min(count, kLast) : 0;
}

template <class A, class B>
u32 dot4(u32 a, u32 b, u32 sum) {
  for (int bit = 0; bit < 32; bit += 8) sum += static_cast<A>(a >> bit) * static_cast<B>(b >> bit);
  return sum;
}

inline u32 mad_32(u32 a, u32 b, u32 c) { return a * b + c; }
inline s64 mul_wide_s32(s32 a, s32 b) { return s64{a} * b; }
inline u64 mul_wide_u32(u32 a, u32 b) { return u64{a} * b; }
inline u32 abs_32(u32 a) { return (a & kSign32) != 0 ? 0 - a : a; }
inline u64 abs_64(u64 a) { return (a & kSign64) != 0 ? 0 - a : a; }

// Bits 0 to 63 of (a * b + c) >> count, computed in 128 bits: the core of vmad.
inline s64 mad_scaled(s64 a, s64 b, s64 c, u32 count) {
  return static_cast<s64>((s128{a} * b + c) >> (count & 63));
}

inline s32 sign_extend_8(u32 a) { return static_cast<s32>(a << 24) >> 24; }
inline s32 sign_extend_16(s16 a) { return a; }
inline s64 sign_extend_32(s32 a) { return a; }
inline u64 zero_extend_32(u32 a) { return a; }
inline u32 low_half(u64 a) { return static_cast<u32>(a); }
inline u32 high_half(u64 a) { return static_cast<u32>(a >> 32); }
inline u64 join_halves(u32 low, u32 high) { return u64{high} << 32 | low; }
inline u32 join_16(u16 low, u16 high) { return u32{high} << 16 | low; }

inline u32 funnel_left(u32 low, u32 high, u32 count) {
  return high_half(join_halves(low, high) << std::min(count, 32U));
}

inline u32 funnel_right(u32 low, u32 high, u32 count) {
  return low_half(join_halves(low, high) >> std::min(count, 32U));
}

// Each of the control's four nibbles picks one of eight bytes, or with bit 3 set, that byte's sign.
inline u32 permute_bytes(u32 low, u32 high, u32 control) {
  u32 result = 0;
  for (int i = 0; i < 4; ++i, control >>= 4) {
    const u32 byte = (join_halves(low, high) >> 8 * (control & 7)) & 0xFF;
    result |= ((control & 8) != 0 ? (byte >> 7) * 0xFF : byte) << 8 * i;
  }
  return result;
}

inline u32 count_ones(u32 a) { return std::popcount(a); }
inline u32 leading_zeros(u32 a) { return std::countl_zero(a); }

inline u32 reverse_bits(u32 a) {
  u32 result = 0;
  for (int i = 0; i < 32; ++i) result |= (a >> i & 1) << (31 - i);
  return result;
}

// The place of the |offset|th one from `base`, upward or downward; with no offset, of `base` alone.
inline u32 find_nth_one(u32 mask, u32 base, s32 offset) {
  if (offset == 0) return (shift_right<u32>(mask, base) & 1) != 0 ? base : ~0U;
  const s32 step = offset > 0 ? 1 : -1;
  for (u32 place = base; place < 32; place += step) {
    if ((mask >> place & 1) != 0) offset -= step;
    if (offset == 0) return place;
  }
  return ~0U;
}

}  // namespace lanewise::engine::scalar
