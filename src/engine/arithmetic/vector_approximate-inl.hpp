// Vector kernels of the approximations: the steps of scalar_approximate.hpp, without branches.
// Included by vector_handlers.cpp, once for each target.

namespace lanewise::engine::HWY_NAMESPACE {
namespace {

HWY_INLINE F32 inverse_root(F32 a) { return splat<F32>(1) / hn::Sqrt(a); }

HWY_INLINE F64 coarse(F64 a) {
  const U64 bits = as<U64>(a);
  const auto tiny = (bits & splat<U64>(kInfinity64)) == splat<U64>(0);
  return as<F64>(bits & hn::IfThenElse(tiny, splat<U64>(kSign64), splat<U64>(scalar::kHighWord)));
}

HWY_INLINE U64 coarse_inverse_of(F64 a) {
  const F64 inverse = splat<F64>(1) / a;
  return as<U64>(
      hn::IfThenElse(hn::IsNaN(a), as<F64>(splat<U64>(scalar::kCoarseNan)), coarse(inverse)));
}

HWY_INLINE U64 coarse_inverse(F64 a) { return coarse_inverse_of(coarse(a)); }
HWY_INLINE U64 coarse_inverse_root(F64 a) { return coarse_inverse_of(hn::Sqrt(coarse(a))); }

#if HWY_NATIVE_FMA
template <const auto& kCoefficients, std::size_t kCount = kCoefficients.size()>
HWY_INLINE F32 polynomial(F32 x) {
  const F32 last = splat<F32>(kCoefficients[kCount - 1]);
  if constexpr (kCount == 1) {
    return last;
  } else {
    return hn::MulAdd(polynomial<kCoefficients, kCount - 1>(x), x, last);
  }
}

// A NaN comes through: x86's minimum and maximum then return their second operand.
HWY_INLINE F32 within(float limit, F32 a) {
  return hn::Min(splat<F32>(limit), hn::Max(splat<F32>(-limit), a));
}

HWY_INLINE F32 power_of_two(S32 exponent) {
  return as<F32>(hn::ShiftLeft<23>(exponent + splat<S32>(127)));
}

HWY_INLINE F32 exponential(F32 a) {
  const F32 rounder = splat<F32>(scalar::kRounder);
  const F32 x = within(scalar::kExp2Limit, a);
  const F32 rounded = x + rounder;
  const S32 exponent = as<S32>(rounded) - as<S32>(rounder);
  const S32 half = hn::ShiftRight<1>(exponent);
  return polynomial<scalar::kExp2>(x - (rounded - rounder)) * power_of_two(half) *
         power_of_two(exponent - half);
}

HWY_INLINE F32 logarithm(F32 a) {
  const F32 zero = splat<F32>(0);
  const F32 infinity = splat<F32>(scalar::kInfinity);
  const auto subnormal = a < splat<F32>(scalar::kLeastNormal);
  const auto bits = as<S32>(hn::IfThenElse(subnormal, a * splat<F32>(0x1p23F), a));
  const S32 exponent = hn::ShiftRight<23>(bits - splat<S32>(scalar::kRootHalfBits));
  const F32 x = as<F32>(bits - hn::ShiftLeft<23>(exponent)) - splat<F32>(1);
  const F32 whole =
      hn::ConvertTo(Tag<float>(), exponent) - hn::IfThenElseZero(subnormal, splat<F32>(23));
  const F32 finite =
      hn::IfThenElse(a < infinity, hn::MulAdd(polynomial<scalar::kLog2>(x), x, whole), a);
  return hn::IfThenElse(a == zero, hn::Neg(infinity), finite | ones_where<F32>(a < zero));
}

HWY_INLINE F32 reduced_sine(F32 a, F32 turns, F32 rounded) {
  const F32 reduced = hn::MulAdd(turns, splat<F32>(-scalar::kPiLow),
                                 hn::MulAdd(turns, splat<F32>(-scalar::kPiHigh), a));
  const F32 x = within(scalar::kSineLimit, reduced);
  return within(1, x * polynomial<scalar::kSine>(x * x)) ^
         as<F32>(hn::ShiftLeft<31>(as<U32>(rounded)));
}

HWY_INLINE F32 sine(F32 a) {
  const F32 rounder = splat<F32>(scalar::kRounder);
  const F32 rounded = hn::MulAdd(a, splat<F32>(scalar::kInversePi), rounder);
  return reduced_sine(a, rounded - rounder, rounded);
}

HWY_INLINE F32 cosine(F32 a) {
  const F32 rounder = splat<F32>(scalar::kRounder);
  const F32 half = splat<F32>(0.5F);
  const F32 rounded = hn::MulAdd(a, splat<F32>(scalar::kInversePi), half) + rounder;
  return reduced_sine(a, (rounded - rounder) - half, rounded);
}

HWY_INLINE F32 hyperbolic_tangent(F32 a) {
  const F32 one = splat<F32>(1);
  const F32 x = hn::Abs(a);
  const F32 large = one - splat<F32>(2) / (exponential(x * splat<F32>(scalar::kTwiceLog2E)) + one);
  return hn::IfThenElse(x < splat<F32>(scalar::kTanhLimit), a * polynomial<scalar::kTanh>(x * x),
                        hn::CopySign(large, a));
}
#endif

void add_approximate_handlers(HandlerTable& table) {
  using enum Primitive;
  bind<rsqrt_f32, inverse_root>(table);
  bind<rcp_coarse_f64, coarse_inverse>(table);
  bind<rsqrt_coarse_f64, coarse_inverse_root>(table);
#if HWY_NATIVE_FMA
  bind<ex2_f32, exponential>(table);
  bind<lg2_f32, logarithm>(table);
  bind<sin_f32, sine>(table);
  bind<cos_f32, cosine>(table);
  bind<tanh_f32, hyperbolic_tangent>(table);
#endif
}

}  // namespace
}  // namespace lanewise::engine::HWY_NAMESPACE
