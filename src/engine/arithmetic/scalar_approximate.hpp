// The reference definitions of the approximate primitives, for one lane.
//
// They use only operations that IEEE 754 rounds exactly, so every host gives the same bits. The
// vector handlers take the same steps in the same order. Polynomials are minimax fits for relative
// error, highest power first, each coefficient refitted after those below it were rounded.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "engine/arithmetic/scalar_float.hpp"

namespace lanewise::engine::scalar {

// 2^x on [-1/2, 1/2].
inline constexpr std::array kExp2{0x1.417a9cp-13F,
                                  0x1.5f0948p-10F,
                                  0x1.3b2dd2p-7F,
                                  0x1.c6af7ap-5F,
                                  0x1.ebfbdcp-3F,
                                  0x1.62e430p-1F,
                                  1.0F};
// log2(1 + x) / x on [sqrt(1/2) - 1, sqrt(2) - 1].
inline constexpr std::array kLog2{0x1.01a5dcp-3F,  -0x1.a77cdcp-3F, 0x1.b953eep-3F,
                                  -0x1.e9814cp-3F, 0x1.26dd02p-2F,  -0x1.715b7ap-2F,
                                  0x1.ec7368p-2F,  -0x1.715472p-1F, 0x1.715476p+0F};
// sin(x) / x in powers of x^2, up to kSineLimit.
inline constexpr std::array kSine{-0x1.b6813ep-26F, 0x1.72d09cp-19F, -0x1.a023d6p-13F,
                                  0x1.111136p-7F,   -0x1.555556p-3F, 1.0F};
inline constexpr float kSineLimit = 1.575F;
// tanh(x) / x in powers of x^2, up to kTanhLimit: the Taylor series.
inline constexpr std::array kTanh{2.0F / 15, -1.0F / 3, 1.0F};
inline constexpr float kTanhLimit = 0.125F;

// Adding this rounds a small float to an integer, which then stands in the sum's low bits.
inline constexpr float kRounder = 0x1.8p23F;
inline constexpr float kExp2Limit = 160;  // past it, 2^x is zero or infinite
inline constexpr u32 kRootHalfBits = 0x3F35'04F3;
inline constexpr float kInversePi = 0x1.45f306p-2F;
inline constexpr float kPiHigh = 0x1.921fb4p+1F;  // both parts are positive, so -0 reduces to -0
inline constexpr float kPiLow = 0x1.4442d2p-23F;
inline constexpr float kTwiceLog2E = 0x1.715476p+1F;
inline constexpr float kLargestDivisor = 0x1p126F;
inline constexpr float kLeastNormal = std::numeric_limits<float>::min();
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr u64 kHighWord = 0xFFFF'FFFF'0000'0000;
inline constexpr u64 kCoarseNan = 0x7FFF'FFFF'0000'0000;

template <std::size_t kCount>
float polynomial(const std::array<float, kCount>& coefficients, float x) {
  float sum = coefficients[0];
  for (std::size_t i = 1; i < kCount; ++i) sum = std::fma(sum, x, coefficients[i]);
  return sum;
}

// The manual defines this as a * (1 / b), with a reciprocal that is zero where it is subnormal.
inline float div_approx_f32(float a, float b) {
  return float_div<float>(a, std::fabs(b) > kLargestDivisor ? std::copysign(kInfinity, b) : b);
}

inline float rsqrt_f32(float a) { return settle_nan(1 / std::sqrt(a)); }

inline float ex2_f32(float a) {
  if (std::isnan(a)) return settle_nan(a);
  const float x = std::clamp(a, -kExp2Limit, kExp2Limit);
  const float whole = (x + kRounder) - kRounder;
  // Scaling in two steps reaches the subnormals and infinity.
  const auto power = [](s32 exponent) { return from_bits<float>((exponent + 127) << 23); };
  const auto exponent = static_cast<s32>(whole);
  return polynomial(kExp2, x - whole) * power(exponent >> 1) * power(exponent - (exponent >> 1));
}

inline float lg2_f32(float a) {
  if (a == 0) return -kInfinity;
  if (!(a > 0)) return from_bits<float>(kCanonicalNan32);
  if (a == kInfinity) return a;
  const bool subnormal = a < kLeastNormal;
  const auto bits = static_cast<u32>(to_bits(subnormal ? a * 0x1p23F : a));
  const s32 exponent = static_cast<s32>(bits - kRootHalfBits) >> 23;
  const float x = from_bits<float>(bits - (static_cast<u32>(exponent) << 23)) - 1;
  return std::fma(polynomial(kLog2, x), x, static_cast<float>(exponent - (subnormal ? 23 : 0)));
}

// sin(a - turns * pi), negated if `rounded`, a sum with kRounder, holds an odd integer. The clamps
// keep the result a sine of something when `a` is too large to reduce.
inline float reduced_sine(float a, float turns, float rounded) {
  const float reduced = std::fma(turns, -kPiLow, std::fma(turns, -kPiHigh, a));
  const float x = std::clamp(reduced, -kSineLimit, kSineLimit);
  const float sine = std::clamp(x * polynomial(kSine, x * x), -1.0F, 1.0F);
  return settle_nan((to_bits(rounded) & 1) != 0 ? -sine : sine);
}

inline float sin_f32(float a) {
  const float rounded = std::fma(a, kInversePi, kRounder);
  return reduced_sine(a, rounded - kRounder, rounded);
}

inline float cos_f32(float a) {
  const float rounded = std::fma(a, kInversePi, 0.5F) + kRounder;
  return reduced_sine(a, (rounded - kRounder) - 0.5F, rounded);
}

inline float tanh_f32(float a) {
  const float x = std::fabs(a);
  if (x < kTanhLimit) return a * polynomial(kTanh, x * x);
  return settle_nan(std::copysign(1 - 2 / (ex2_f32(x * kTwiceLog2E) + 1), a));
}

// The upper word of a double alone, flushed: the format of rcp and rsqrt.approx.ftz.f64.
inline double coarse(double a) {
  const u64 bits = to_bits(a);
  return from_bits<double>(bits & ((bits & kInfinity64) == 0 ? kSign64 : kHighWord));
}

inline u64 coarse_result(double a) { return std::isnan(a) ? kCoarseNan : to_bits(coarse(a)); }
inline u64 rcp_coarse_f64(double a) { return coarse_result(1 / coarse(a)); }
inline u64 rsqrt_coarse_f64(double a) { return coarse_result(1 / std::sqrt(coarse(a))); }

}  // namespace lanewise::engine::scalar
