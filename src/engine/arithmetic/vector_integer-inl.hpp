// Vector kernels of integer arithmetic. Floats use the simplest of them too.
// Included by vector_handlers.cpp, once for each target.

namespace lanewise::engine::HWY_NAMESPACE {
namespace {

template <class V>
HWY_INLINE V add(V a, V b) {
  return a + b;
}
template <class V>
HWY_INLINE V sub(V a, V b) {
  return a - b;
}
template <class V>
HWY_INLINE V minimum(V a, V b) {
  return hn::Min(a, b);
}
template <class V>
HWY_INLINE V maximum(V a, V b) {
  return hn::Max(a, b);
}
template <class V>
HWY_INLINE V mul(V a, V b) {
  return a * b;
}
HWY_INLINE U32 mad(U32 a, U32 b, U32 c) { return a * b + c; }
template <class V>
HWY_INLINE V absolute(V a) {
  return hn::Abs(a);
}

// The products of the lanes' low words, which are read as the lanes of V.
template <class V>
HWY_INLINE U64 word_product(U64 a, U64 b) {
  return as<U64>(hn::MulEven(as<V>(a), as<V>(b)));
}

HWY_INLINE U64 long_product(U64 a, U64 b) {
  const U64 cross =
      word_product<U32>(hn::ShiftRight<32>(a), b) + word_product<U32>(a, hn::ShiftRight<32>(b));
  return word_product<U32>(a, b) + hn::ShiftLeft<32>(cross);
}

template <class V>
HWY_INLINE U64 wide_product(HalfVector<u32> a, HalfVector<u32> b) {
  return word_product<V>(hn::PromoteTo(Tag<u64>(), a), hn::PromoteTo(Tag<u64>(), b));
}

template <class V>
HWY_INLINE U32 high_product(U32 a, U32 b) {
  const U64 even = word_product<V>(as<U64>(a), as<U64>(b));
  const U64 odd = word_product<V>(hn::ShiftRight<32>(as<U64>(a)), hn::ShiftRight<32>(as<U64>(b)));
  return hn::OddEven(as<U32>(odd), as<U32>(hn::ShiftRight<32>(even)));
}

template <class V>
HWY_INLINE Pair<F64> integers_to_doubles(U32 a) {
  if constexpr (std::is_same_v<V, S32>) return to_doubles(as<S32>(a));
  const Pair<F64> lowered = to_doubles(as<S32>(a ^ splat<U32>(kSign32)));
  return {lowered.lower + splat<F64>(0x1p31), lowered.upper + splat<F64>(0x1p31)};
}

// A quotient of 32-bit integers is never rounded across an integer in a double. Adding 1.5 * 2^52
// leaves it, wrapped, in the low word.
template <class V>
HWY_INLINE U32 truncated_quotient(U32 a, U32 b) {
  const Pair<F64> x = integers_to_doubles<V>(a);
  const Pair<F64> y = integers_to_doubles<V>(b);
  const F64 rounder = splat<F64>(0x1.8p52);
  return low_words(hn::Trunc(x.lower / y.lower) + rounder, hn::Trunc(x.upper / y.upper) + rounder);
}

template <class V>
HWY_INLINE U32 quotient(U32 a, U32 b) {
  return truncated_quotient<V>(a, b) | ones_where<U32>(b == splat<U32>(0));
}

template <class V>
HWY_INLINE U32 remainder(U32 a, U32 b) {
  return (a - truncated_quotient<V>(a, b) * b) | ones_where<U32>(b == splat<U32>(0));
}

// The upper byte of each 16-bit lane, extended as a `Half`, once the lanes are shifted left.
template <class Half, int kShift>
HWY_INLINE Vector<s16> bytes_of(U32 a) {
  return as<Vector<s16>>(hn::ShiftRight<8>(hn::ShiftLeft<kShift>(as<Vector<Half>>(a))));
}

template <class A, class B>
HWY_INLINE S32 dot4(U32 a, U32 b, S32 c) {
  const Tag<s32> tag;
  S32 rest = splat<S32>(0);
  S32 sum = splat<S32>(0);
  sum = hn::ReorderWidenMulAccumulate(tag, bytes_of<A, 0>(a), bytes_of<B, 0>(b), sum, rest);
  sum = hn::ReorderWidenMulAccumulate(tag, bytes_of<A, 8>(a), bytes_of<B, 8>(b), sum, rest);
  return hn::RearrangeToOddPlusEven(sum, rest) + c;
}

void add_integer_handlers(HandlerTable& table) {
  using enum Primitive;
  bind<add_32, add<U32>>(table);
  bind<add_64, add<U64>>(table);
  bind<sub_32, sub<U32>>(table);
  bind<sub_64, sub<U64>>(table);
  bind<mul_32, mul<U32>>(table);
  bind<mul_64, long_product>(table);
  bind<mad_32, mad>(table);
  bind<mul_wide_s32, wide_product<S32>>(table);
  bind<mul_wide_u32, wide_product<U32>>(table);
  bind<mul_high_s32, high_product<S32>>(table);
  bind<mul_high_u32, high_product<U32>>(table);
  bind<div_s32, quotient<S32>, 0b10>(table);
  bind<div_u32, quotient<U32>, 0b10>(table);
  bind<rem_s32, remainder<S32>, 0b10>(table);
  bind<rem_u32, remainder<U32>, 0b10>(table);
  bind<min_s32, minimum<S32>>(table);
  bind<min_u32, minimum<U32>>(table);
  bind<max_s32, maximum<S32>>(table);
  bind<max_u32, maximum<U32>>(table);
  bind<abs_32, absolute<S32>>(table);
  bind<abs_64, absolute<S64>>(table);
  bind<dot4_s8, dot4<s16, s16>, 0>(table);
  bind<dot4_u8, dot4<u16, u16>, 0>(table);
  bind<dot4_s8_u8, dot4<s16, u16>, 0>(table);
}

}  // namespace
}  // namespace lanewise::engine::HWY_NAMESPACE
