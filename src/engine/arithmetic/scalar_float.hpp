// The reference definitions of the exactly rounded float primitives, for one lane.
//
// A NaN result is canonical in 32 and 16 bits. In 64 bits it is the first NaN among the sources,
// made quiet, or else the default NaN. Hosts differ on this, so it is never left to them.
#pragma once

#include <cmath>
#include <initializer_list>

#include "engine/arithmetic/bits.hpp"
#include "engine/arithmetic/rounding.hpp"
#include "engine/arithmetic/scalar_integer.hpp"

namespace lanewise::engine::scalar {

inline float settle_nan(float result, std::initializer_list<float> /*sources*/ = {}) {
  return std::isnan(result) ? from_bits<float>(kCanonicalNan32) : result;
}

inline double settle_nan(double result, std::initializer_list<double> sources) {
  if (!std::isnan(result)) return result;
  for (const double source : sources) {
    if (std::isnan(source)) return from_bits<double>(to_bits(source) | kQuietBit64);
  }
  return from_bits<double>(kDefaultNan64);
}

template <class T>
T float_add(T a, T b) {
  return settle_nan(a + b, {a, b});
}
template <class T>
T float_sub(T a, T b) {
  return settle_nan(a - b, {a, b});
}
template <class T>
T float_mul(T a, T b) {
  return settle_nan(a * b, {a, b});
}
template <class T>
T float_div(T a, T b) {
  return settle_nan(a / b, {a, b});
}
template <class T>
T float_fma(T a, T b, T c) {
  return settle_nan(std::fma(a, b, c), {a, b, c});
}
template <class T>
T float_sqrt(T a) {
  return settle_nan(std::sqrt(a), {a});
}
template <class T>
bool not_at_most(T a, T b) {
  return !(a <= b);
}
template <class T>
bool less_or_greater(T a, T b) {
  return a < b || a > b;
}
template <class T>
bool unordered(T a, T b) {
  return std::isunordered(a, b);
}

// A number wins over a NaN, and -0 is less than +0.
template <class T>
T float_min(T a, T b) {
  return settle_nan(std::isnan(b) || a < b || (a == b && std::signbit(a)) ? a : b, {a, b});
}

template <class T>
T float_max(T a, T b) {
  return settle_nan(std::isnan(b) || a > b || (a == b && std::signbit(b)) ? a : b, {a, b});
}

inline constexpr auto min_f32 = float_min<float>;
inline constexpr auto max_f32 = float_max<float>;
inline float abs_f32(float a) { return settle_nan(std::fabs(a)); }
inline double abs_f64(double a) { return std::isnan(a) ? a : std::fabs(a); }

// To [+0, 1], with +0 for a NaN.
inline float saturate_f32(float a) { return a > 0 ? std::min(a, 1.0F) : 0.0F; }

// A subnormal becomes a zero of its sign.
inline float flush_f32(float a) {
  return (to_bits(a) & kInfinity32) == 0 ? from_bits<float>(to_bits(a) & kSign32) : a;
}

// .ftz: the sources are flushed, and so is the result once it is rounded.
template <auto kOperation, class... Floats>
float flushed(Floats... sources) {
  return flush_f32(kOperation(flush_f32(sources)...));
}

template <Rounding kRounding>
u32 directed_fma(float a, float b, float c) {
  return static_cast<u32>(rounded_fma({Format::f32, kRounding}, a, b, c));
}

inline Conversion to_f64(u32 rounding) {
  return {Format::f64, static_cast<Rounding>(rounding & 3)};
}

inline double fma_directed_f64(double a, double b, double c, u32 rounding) {
  return settle_nan(from_bits<double>(rounded_fma(to_f64(rounding), a, b, c)), {a, b, c});
}

inline double add_rz_f64(double a, double b) {
  return fma_directed_f64(a, 1, b, static_cast<u32>(Rounding::zero));
}

inline double div_directed_f64(double a, double b, u32 rounding) {
  return settle_nan(from_bits<double>(rounded_quotient(to_f64(rounding), a, b)), {a, b});
}

inline double sqrt_directed_f64(double a, u32 rounding) {
  return settle_nan(from_bits<double>(rounded_root(to_f64(rounding), a)), {a});
}

template <Format kFormat>
u32 fma_pair(u32 a, u32 b, u32 c) {
  const auto element = [&](int bit) {
    return static_cast<u16>(rounded_fma({kFormat}, widen(kFormat, a >> bit),
                                        widen(kFormat, b >> bit), widen(kFormat, c >> bit)));
  };
  return join_16(element(0), element(16));
}

inline constexpr u32 kOnesF16x2 = 0x3C00'3C00;
inline constexpr u32 kOnesBf16x2 = 0x3F80'3F80;
inline constexpr u32 kSigns16x2 = 0x8000'8000;  // adding -0 changes nothing, not even a zero
inline constexpr u16 kInfinityF16 = 0x7C00;
inline constexpr u16 kInfinityBf16 = 0x7F80;

inline u32 add_f16x2(u32 a, u32 b) { return fma_pair<Format::f16>(a, kOnesF16x2, b); }
inline u32 mul_f16x2(u32 a, u32 b) { return fma_pair<Format::f16>(a, b, kSigns16x2); }

// A double has over twice the digits of either format, so rounding a sum twice does no harm.
template <Format kFormat, auto kOperation>
u16 on_half(u16 a, u16 b) {
  return static_cast<u16>(narrow({kFormat}, kOperation(widen(kFormat, a), widen(kFormat, b))));
}

template <Format kFormat, auto kOperation>
u32 on_pair(u32 a, u32 b) {
  return join_16(on_half<kFormat, kOperation>(a, b),
                 on_half<kFormat, kOperation>(a >> 16, b >> 16));
}

inline double at_least(double a, double floor) { return a <= floor ? floor : a; }

inline u32 relu_f16x2(u32 a) { return on_pair<Format::f16, at_least>(a, 0); }
inline u32 relu_bf16x2(u32 a) { return on_pair<Format::bf16, at_least>(a, 0); }

inline u32 flush_f16x2(u32 a) {
  const auto flush = [](u16 x) -> u16 { return (x & kInfinityF16) == 0 ? x & kSigns16x2 : x; };
  return join_16(flush(a), flush(a >> 16));
}

}  // namespace lanewise::engine::scalar
