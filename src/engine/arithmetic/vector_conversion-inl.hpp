// Vector kernels of conversions among integers, f32 and f64.
// Included by vector_handlers.cpp, once for each target.

namespace lanewise::engine::HWY_NAMESPACE {
namespace {

template <class V>
HWY_INLINE V to_nearest(V a) {
  return hn::Round(a);
}
template <class V>
HWY_INLINE V toward_zero(V a) {
  return hn::Trunc(a);
}
template <class V>
HWY_INLINE V downward(V a) {
  return hn::Floor(a);
}
template <class V>
HWY_INLINE V upward(V a) {
  return hn::Ceil(a);
}

HWY_INLINE S32 float_to_signed(F32 a) {
  return hn::ConvertTo(Tag<s32>(), hn::IfThenZeroElse(hn::IsNaN(a), a));
}

// The upper half of the range is brought down into the signed one, where conversion saturates.
HWY_INLINE U32 float_to_unsigned(F32 a) {
  const F32 top = splat<F32>(0x1p31F);
  const F32 lowered = hn::IfThenElseZero(a > splat<F32>(0), a) - hn::IfThenElseZero(a >= top, top);
  return as<U32>(hn::ConvertTo(Tag<s32>(), lowered)) |
         hn::ShiftLeft<31>(ones_where<U32, float>(a >= top));
}

// Adding 1.5 * 2^52 leaves an integer, wrapped, in the low word.
template <class Integer>
HWY_INLINE F64 in_low_word(F64 a) {
  const F64 clamped =
      hn::Clamp(a, splat<F64>(hwy::LimitsMin<Integer>()), splat<F64>(hwy::LimitsMax<Integer>()));
  return hn::IfThenElse(hn::IsNaN(a), splat<F64>(kSign32), hn::Trunc(clamped)) +
         splat<F64>(0x1.8p52);
}

template <class Integer>
HWY_INLINE U32 double_to_word(Pair<F64> a) {
  return low_words(in_low_word<Integer>(a.lower), in_low_word<Integer>(a.upper));
}

// The significand, with its hidden bit, is shifted into place. Exact below 2^64.
HWY_INLINE U64 truncated_magnitude(F64 a) {
  const U64 bits = as<U64>(hn::Abs(a));
  const U64 places = splat<U64>(1023 + 63) - hn::ShiftRight<52>(bits);
  const U64 shifted = (hn::ShiftLeft<11>(bits) | splat<U64>(kSign64)) >> (places & splat<U64>(63));
  return shifted & ones_where<U64, double>(hn::Abs(a) >= splat<F64>(1));
}

// The top bit alone is both the least integer and the result for a NaN.
HWY_INLINE U64 double_to_signed_long(F64 a) {
  const F64 limit = splat<F64>(0x1p63);
  const auto magnitude = as<S64>(truncated_magnitude(a));
  const U64 exact = as<U64>(hn::IfNegativeThenElse(as<S64>(a), hn::Neg(magnitude), magnitude));
  const U64 extreme = splat<U64>(kSign64) ^ ones_where<U64, double>(a >= limit);
  return hn::IfVecThenElse(ones_where<U64, double>(hn::Abs(a) < limit), exact, extreme);
}

HWY_INLINE U64 double_to_unsigned_long(F64 a) {
  const U64 exact = truncated_magnitude(a) & ones_where<U64, double>(a > splat<F64>(0));
  return exact | ones_where<U64, double>(a >= splat<F64>(0x1p64)) |
         hn::ShiftLeft<63>(ones_where<U64, double>(hn::IsNaN(a)));
}

HWY_INLINE U32 signed_to_float(S32 a) { return as<U32>(hn::ConvertTo(Tag<float>(), a)); }

// Each half converts exactly, so only their sum is rounded.
HWY_INLINE U32 unsigned_to_float(U32 a) {
  const F32 high = hn::ConvertTo(Tag<float>(), as<S32>(hn::ShiftRight<16>(a)));
  const F32 low = hn::ConvertTo(Tag<float>(), as<S32>(a & splat<U32>(0xFFFF)));
  return as<U32>(high * splat<F32>(0x1p16F) + low);
}

HWY_INLINE U64 signed_to_double(HalfVector<s32> a) {
  return as<U64>(hn::PromoteTo(Tag<double>(), a));
}

// A word that is written into the fraction of 2^52 is added to it.
HWY_INLINE F64 word_to_double(U64 word) {
  const F64 offset = splat<F64>(0x1p52);
  return (as<F64>(word) | offset) - offset;
}

HWY_INLINE U64 unsigned_to_double(HalfVector<u32> a) {
  return as<U64>(word_to_double(hn::PromoteTo(Tag<u64>(), a)));
}

// A signed high word is made unsigned by adding 2^31, which is then taken off exactly.
template <bool kSigned>
HWY_INLINE U64 long_to_double(U64 a) {
  constexpr u32 kBias = kSigned ? kSign32 : 0;
  const F64 high = word_to_double(hn::ShiftRight<32>(a) ^ splat<U64>(kBias)) - splat<F64>(kBias);
  return as<U64>(high * splat<F64>(0x1p32) + word_to_double(a & splat<U64>(low_bits(32))));
}

HWY_INLINE F64 float_to_double(HalfVector<float> a) { return hn::PromoteTo(Tag<double>(), a); }
// x86 does with a NaN what a GPU does.
HWY_INLINE U32 double_to_float(Pair<F64> a) { return as<U32>(to_floats(a.lower, a.upper)); }

void add_conversion_handlers(HandlerTable& table) {
  using enum Primitive;
  bind<rint_f32, to_nearest<F32>>(table);
  bind<rint_f64, to_nearest<F64>>(table);
  bind<trunc_f32, toward_zero<F32>>(table);
  bind<trunc_f64, toward_zero<F64>>(table);
  bind<floor_f32, downward<F32>>(table);
  bind<floor_f64, downward<F64>>(table);
  bind<ceil_f32, upward<F32>>(table);
  bind<ceil_f64, upward<F64>>(table);
  bind<f32_to_s32, float_to_signed>(table);
  bind<f32_to_u32, float_to_unsigned>(table);
  bind<f64_to_s32, double_to_word<s32>>(table);
  bind<f64_to_u32, double_to_word<u32>>(table);
  bind<f64_to_s64, double_to_signed_long>(table);
  bind<f64_to_u64, double_to_unsigned_long>(table);
  bind<s32_to_f32, signed_to_float>(table);
  bind<u32_to_f32, unsigned_to_float>(table);
  bind<s32_to_f64, signed_to_double>(table);
  bind<u32_to_f64, unsigned_to_double>(table);
  bind<s64_to_f64, long_to_double<true>>(table);
  bind<u64_to_f64, long_to_double<false>>(table);
  bind<f32_to_f64, float_to_double>(table);
  bind<f64_to_f32, double_to_float>(table);
}

}  // namespace
}  // namespace lanewise::engine::HWY_NAMESPACE
