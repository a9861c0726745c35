// The PTX manual's bounds on the f32 approximations, and how to measure against them. The test
// takes a sample of the floats, and the benchmark takes them all.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "engine/arithmetic/bits.hpp"
#include "engine/arithmetic/primitive.hpp"

namespace lanewise::engine {

enum class Measure { absolute, relative, last_places };

struct ErrorBound {
  const char* name;
  Primitive primitive;
  double (*exact)(double);  // a double has 29 bits to spare
  double lowest;
  double highest;
  Measure measure;
  double log2_of_bound;
};

namespace error_bounds {

constexpr double kPi = std::numbers::pi;
constexpr double kLeast = std::numeric_limits<float>::denorm_min();
constexpr double kMost = std::numeric_limits<float>::max();
using enum Measure;

inline const ErrorBound kAll[] = {
    {"sin to 2 pi", Primitive::sin_f32, std::sin, -2 * kPi, 2 * kPi, absolute, -20.5},
    {"sin to 100 pi", Primitive::sin_f32, std::sin, -100 * kPi, 100 * kPi, absolute, -14.7},
    {"cos to 2 pi", Primitive::cos_f32, std::cos, -2 * kPi, 2 * kPi, absolute, -20.5},
    {"cos to 100 pi", Primitive::cos_f32, std::cos, -100 * kPi, 100 * kPi, absolute, -14.7},
    {"lg2 below 1/2", Primitive::lg2_f32, std::log2, kLeast, 0.5, relative, -22},
    {"lg2 from 1/2 to 2", Primitive::lg2_f32, std::log2, 0.5, 2, absolute, -22},
    {"lg2 above 2", Primitive::lg2_f32, std::log2, 2, kMost, relative, -22},
    {"ex2", Primitive::ex2_f32, std::exp2, -kMost, 0x1.fffffep6, last_places, 1},
    {"tanh", Primitive::tanh_f32, std::tanh, -kMost, kMost, relative, -11},
    {"rsqrt", Primitive::rsqrt_f32, [](double a) { return 1 / std::sqrt(a); }, kLeast, kMost,
     relative, -22.9},
};

}  // namespace error_bounds

// The worst error over every `stride`th float in the bound's range. A NaN counts as infinite.
inline double worst_error(const ErrorBound& bound, u32 stride) {
  const ScalarFunction approximate = info(bound.primitive).scalar;
  double worst = 0;
  for (u64 bits = 0; bits <= 0xFFFF'FFFF; bits += stride) {
    const auto a = from_bits<float>(bits);
    if (!(a >= bound.lowest && a <= bound.highest)) continue;
    const double exact = bound.exact(a);
    double error = std::fabs(from_bits<float>(approximate(bits, 0, 0, 0)) - exact);
    if (error == 0) continue;
    if (std::isnan(error)) return std::numeric_limits<double>::infinity();
    if (bound.measure == Measure::relative) error /= std::fabs(exact);
    if (bound.measure == Measure::last_places) {
      error = std::ldexp(error, 23 - std::max(std::ilogb(exact), -126));
    }
    worst = std::max(worst, error);
  }
  return worst;
}

}  // namespace lanewise::engine
