// Vector kernels of float arithmetic that the host rounds by itself, or that needs no rounding.
// Included by vector_handlers.cpp, once for each target.

namespace lanewise::engine::HWY_NAMESPACE {
namespace {

template <class V>
HWY_INLINE V divide(V a, V b) {
  return a / b;
}
template <class V>
HWY_INLINE V fused(V a, V b, V c) {
  return hn::MulAdd(a, b, c);
}
template <class V>
HWY_INLINE V root(V a) {
  return hn::Sqrt(a);
}

// Equal values differ at most in a zero's sign.
template <class V>
HWY_INLINE V float_minimum(V a, V b) {
  return hn::IfThenElse(hn::Or(a < b, hn::IsNaN(b)), a, b | hn::IfThenElseZero(a == b, a));
}

template <class V>
HWY_INLINE V float_maximum(V a, V b) {
  return hn::IfThenElse(hn::Or(a > b, hn::IsNaN(b)), a, hn::IfThenElse(a == b, a & b, b));
}

HWY_INLINE U32 saturate(F32 a) {
  return as<U32>(hn::IfThenElseZero(a > splat<F32>(0), hn::Min(a, splat<F32>(1))));
}

HWY_INLINE U32 flush_bits(U32 a) {
  const U32 tiny = ones_where<U32>((a & splat<U32>(kInfinity32)) == splat<U32>(0));
  return hn::AndNot(hn::ShiftRight<1>(tiny), a);
}

HWY_INLINE F32 flush(F32 a) { return as<F32>(flush_bits(as<U32>(a))); }

template <auto kKernel, class... Floats>
HWY_INLINE F32 flushed(Floats... sources) {
  return flush(kKernel(flush(sources)...));
}

HWY_INLINE F32 divide_in_range(F32 a, F32 b) {
  const F32 infinite = hn::CopySignToAbs(splat<F32>(scalar::kInfinity), b);
  return a / hn::IfThenElse(hn::Abs(b) > splat<F32>(scalar::kLargestDivisor), infinite, b);
}

// 16-bit floats are compared as integers.
using S16 = Vector<s16>;

HWY_INLINE S16 magnitude(S16 a) { return a & splat<S16>(0x7FFF); }

template <u16 kInfinity>
HWY_INLINE Mask<s16> is_nan(S16 a) {
  return magnitude(a) > splat<S16>(kInfinity);
}

template <u16 kInfinity>
HWY_INLINE S16 canonical_half(S16 a) {
  return hn::IfThenElse(is_nan<kInfinity>(a), splat<S16>(kCanonicalNan16), a);
}

// An integer in the order of the float, with -0 below +0.
HWY_INLINE S16 rank(S16 a) { return a ^ magnitude(hn::BroadcastSignBit(a)); }

template <u16 kInfinity, bool kLeast>
HWY_INLINE U32 extreme_halves(U32 first, U32 second) {
  const auto a = as<S16>(first);
  const auto b = as<S16>(second);
  const auto wins =
      hn::AndNot(is_nan<kInfinity>(a), kLeast ? rank(a) < rank(b) : rank(a) > rank(b));
  return as<U32>(
      canonical_half<kInfinity>(hn::IfThenElse(hn::Or(wins, is_nan<kInfinity>(b)), a, b)));
}

template <u16 kInfinity>
HWY_INLINE U32 rectify_halves(U32 pairs) {
  return as<U32>(hn::Max(canonical_half<kInfinity>(as<S16>(pairs)), splat<S16>(0)));
}

HWY_INLINE U32 flush_halves(U32 pairs) {
  const auto a = as<S16>(pairs);
  const auto tiny = (a & splat<S16>(scalar::kInfinityF16)) == splat<S16>(0);
  return as<U32>(a ^ hn::IfThenElseZero(tiny, magnitude(a)));
}

void add_float_handlers(HandlerTable& table) {
  using enum Primitive;
  bind<add_f32, add<F32>>(table);
  bind<add_f64, add<F64>>(table);
  bind<sub_f32, sub<F32>>(table);
  bind<sub_f64, sub<F64>>(table);
  bind<mul_f32, mul<F32>>(table);
  bind<mul_f64, mul<F64>>(table);
  bind<div_f32, divide<F32>>(table);
  bind<div_f64, divide<F64>>(table);
  bind<sqrt_f32, root<F32>>(table);
  bind<sqrt_f64, root<F64>>(table);
  bind<min_f32, float_minimum<F32>>(table);
  bind<min_f64, float_minimum<F64>, 0b10>(table);
  bind<max_f32, float_maximum<F32>>(table);
  bind<max_f64, float_maximum<F64>, 0b10>(table);
  bind<abs_f32, absolute<F32>>(table);
  bind<abs_f64, absolute<F64>>(table);
  bind<saturate_f32, saturate>(table);
  bind<flush_f32, flush_bits>(table);
  bind<add_ftz_f32, flushed<add<F32>, F32, F32>>(table);
  bind<sub_ftz_f32, flushed<sub<F32>, F32, F32>>(table);
  bind<mul_ftz_f32, flushed<mul<F32>, F32, F32>>(table);
  bind<div_ftz_f32, flushed<divide<F32>, F32, F32>>(table);
  bind<div_approx_f32, divide_in_range>(table);
  bind<div_approx_ftz_f32, flushed<divide_in_range, F32, F32>>(table);
  bind<min_f16x2, extreme_halves<scalar::kInfinityF16, true>, 0>(table);
  bind<min_bf16x2, extreme_halves<scalar::kInfinityBf16, true>, 0>(table);
  bind<max_f16x2, extreme_halves<scalar::kInfinityF16, false>, 0>(table);
  bind<max_bf16x2, extreme_halves<scalar::kInfinityBf16, false>, 0>(table);
  bind<relu_f16x2, rectify_halves<scalar::kInfinityF16>>(table);
  bind<relu_bf16x2, rectify_halves<scalar::kInfinityBf16>>(table);
  bind<flush_f16x2, flush_halves>(table);
#if HWY_NATIVE_FMA
  bind<fma_f32, fused<F32>>(table);
  bind<fma_f64, fused<F64>>(table);
  bind<fma_ftz_f32, flushed<fused<F32>, F32, F32, F32>>(table);
#endif
}

}  // namespace
}  // namespace lanewise::engine::HWY_NAMESPACE
