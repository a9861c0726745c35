// The reference definitions of the conversion primitives, for one lane.
#pragma once

#include <cmath>
#include <limits>
#include <type_traits>

#include "engine/arithmetic/scalar_float.hpp"

namespace lanewise::engine::scalar {

inline float rint_f32(float a) { return settle_nan(std::rint(a)); }
inline double rint_f64(double a) { return settle_nan(std::rint(a), {a}); }
inline float trunc_f32(float a) { return settle_nan(std::trunc(a)); }
inline double trunc_f64(double a) { return settle_nan(std::trunc(a), {a}); }
inline float floor_f32(float a) { return settle_nan(std::floor(a)); }
inline double floor_f64(double a) { return settle_nan(std::floor(a), {a}); }
inline float ceil_f32(float a) { return settle_nan(std::ceil(a)); }
inline double ceil_f64(double a) { return settle_nan(std::ceil(a), {a}); }

// A NaN gives 0 from 32 bits, and the integer's top bit alone from 64.
template <class Integer, class Float>
Integer to_integer(Float a) {
  using Limits = std::numeric_limits<Integer>;
  constexpr auto kTopBit = static_cast<Integer>(u64{1} << (8 * sizeof(Integer) - 1));
  if (std::isnan(a)) return std::is_same_v<Float, float> ? 0 : kTopBit;
  if (a <= static_cast<Float>(Limits::min())) return Limits::min();
  if (a >= static_cast<Float>(Limits::max())) return Limits::max();
  return static_cast<Integer>(a);
}

template <class Float, class Integer>
Float to_float(Integer a) {
  return static_cast<Float>(a);
}

// A NaN keeps its sign and payload, and is made quiet.
inline double f32_to_f64(float a) {
  if (!std::isnan(a)) return a;
  const u64 bits = to_bits(a);
  return from_bits<double>((bits & kSign32) << 32 | kInfinity64 | kQuietBit64 | bits << 29);
}

// So it does here, as far as the payload fits.
inline float f64_to_f32(double a) {
  if (!std::isnan(a)) return static_cast<float>(a);
  const u64 bits = to_bits(a) | kQuietBit64;
  return from_bits<float>((bits >> 32 & kSign32) | kInfinity32 | (bits >> 29 & low_bits(23)));
}

inline u32 f64_to_f32_rz(double a) { return low_half(narrow({Format::f32, Rounding::zero}, a)); }
inline u32 f64_to_f32_rm(double a) { return low_half(narrow({Format::f32, Rounding::down}, a)); }
inline u32 f64_to_f32_rp(double a) { return low_half(narrow({Format::f32, Rounding::up}, a)); }
inline float f16_to_f32(u32 a) { return settle_nan(f64_to_f32(widen(Format::f16, a))); }
inline u32 f32_to_f16(float a) { return low_half(narrow({Format::f16}, a)); }
inline u32 f32_to_bf16(float a) { return low_half(narrow({Format::bf16}, a)); }

inline u64 s64_to_format(s64 a, u32 conversion) {
  return round_to(Conversion::decode(conversion), a < 0, a < 0 ? -s128{a} : s128{a}, 0);
}

inline u64 u64_to_format(u64 a, u32 conversion) {
  return round_to(Conversion::decode(conversion), false, a, 0);
}

inline u32 f64_to_format(double a, u32 conversion) {
  return low_half(narrow(Conversion::decode(conversion), a));
}

inline float format_to_f32(u32 a, u32 conversion) {
  return settle_nan(f64_to_f32(widen(Conversion::decode(conversion).format, a)));
}

}  // namespace lanewise::engine::scalar
