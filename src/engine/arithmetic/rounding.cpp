#include "engine/arithmetic/rounding.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <limits>
#include <utility>

namespace lanewise::engine {
namespace {

// What the highest codes of a format stand for.
enum class Top : u8 { infinity_and_nans, one_nan, numbers };

struct Layout {
  int exponent_bits;
  int fraction_bits;
  Top top = Top::infinity_and_nans;

  u64 sign() const { return u64{1} << (exponent_bits + fraction_bits); }
  u64 nan() const { return sign() - 1; }
  u64 largest() const {
    if (top == Top::infinity_and_nans) return (low_bits(exponent_bits) << fraction_bits) - 1;
    return top == Top::one_nan ? nan() - 1 : nan();
  }
  // The exponent of a subnormal's last place.
  int least_exponent() const { return 2 - (1 << (exponent_bits - 1)) - fraction_bits; }
};

// In the order of Format.
constexpr Layout kLayouts[] = {{11, 52},
                               {8, 23},
                               {8, 10},
                               {5, 10},
                               {8, 7},
                               {5, 2},
                               {4, 3, Top::one_nan},
                               {3, 2, Top::numbers},
                               {2, 3, Top::numbers},
                               {2, 1, Top::numbers}};

const Layout& layout_of(Format format) { return kLayouts[static_cast<int>(format)]; }

// A finite number: magnitude * 2^exponent, with a sign.
struct Exact {
  bool negative;
  u128 magnitude;
  int exponent;
};

Exact unpack(const Layout& layout, u64 bits) {
  const int field = static_cast<int>((bits & layout.nan()) >> layout.fraction_bits);
  const u64 hidden = field == 0 ? 0 : u64{1} << layout.fraction_bits;
  return {(bits & layout.sign()) != 0, hidden | (bits & low_bits(layout.fraction_bits)),
          layout.least_exponent() + std::max(field - 1, 0)};
}

Exact unpack(double value) { return unpack(layout_of(Format::f64), to_bits(value)); }

int width_of(u128 value) {
  const auto high = static_cast<u64>(value >> 64);
  return static_cast<int>(high != 0 ? 64 + std::bit_width(high)
                                    : std::bit_width(static_cast<u64>(value)));
}

// The same number, with a magnitude of `width` bits. It must not be zero, or wider already.
Exact widened(Exact value, int width) {
  const int shift = width - width_of(value.magnitude);
  return {value.negative, value.magnitude << shift, value.exponent - shift};
}

// A right shift that sets the lowest bit if it loses any.
u128 shift_sticky(u128 value, int count) {
  if (count >= 128) return value != 0;
  return (value >> count) | ((value & ((u128{1} << count) - 1)) != 0);
}

// `rest` is what was cut off: 0 for nothing, 1 for under a half, 2 for a half, 3 for more.
bool rounds_outward(Rounding rounding, bool negative, bool odd, unsigned rest) {
  switch (rounding) {
    case Rounding::nearest: return rest == 3 || (rest == 2 && odd);
    case Rounding::nearest_away: return rest >= 2;
    case Rounding::down: return rest != 0 && negative;
    case Rounding::up: return rest != 0 && !negative;
    case Rounding::zero: break;
  }
  return false;
}

// The code, without its sign, of a magnitude that would round to infinity.
u64 infinite(Conversion to) {
  const Layout& layout = layout_of(to.format);
  return layout.largest() + (!to.finite && layout.top == Top::infinity_and_nans ? 1 : 0);
}

// Zeros of opposite signs add up to +0, except when rounding down.
u64 cancelled(Conversion to) { return round_to(to, to.rounding == Rounding::down, 0, 0); }

u64 rounded_sum(Conversion to, Exact x, Exact y) {
  if (x.magnitude == 0 && y.magnitude == 0 && x.negative != y.negative) return cancelled(to);
  if (y.magnitude == 0) return round_to(to, x.negative, x.magnitude, x.exponent);
  if (x.magnitude == 0) return round_to(to, y.negative, y.magnitude, y.exponent);

  // A product has 106 bits, so the smaller term loses bits only when it is far too small to cancel.
  constexpr int kWidth = 126;
  x = widened(x, kWidth);
  y = widened(y, kWidth);
  if (std::pair(x.exponent, x.magnitude) < std::pair(y.exponent, y.magnitude)) std::swap(x, y);
  const u128 aligned = shift_sticky(y.magnitude, x.exponent - y.exponent);
  const u128 sum = x.negative == y.negative ? x.magnitude + aligned : x.magnitude - aligned;
  return sum == 0 ? cancelled(to) : round_to(to, x.negative, sum, x.exponent);
}

}  // namespace

u32 Conversion::encode() const {
  return static_cast<u32>(rounding) | static_cast<u32>(format) << 8 | u32{finite} << 16;
}

Conversion Conversion::decode(u32 bits) {
  const u32 format = std::min<u32>((bits >> 8) & 0xF, std::size(kLayouts) - 1);
  const u32 rounding = std::min(bits & 7, static_cast<u32>(Rounding::nearest_away));
  return {static_cast<Format>(format), static_cast<Rounding>(rounding), (bits >> 16 & 1) != 0};
}

u64 round_to(Conversion to, bool negative, u128 magnitude, int exponent) {
  const Layout& layout = layout_of(to.format);
  const u64 sign = negative ? layout.sign() : 0;
  if (magnitude == 0) return sign;

  const int last_place =
      std::max(exponent + width_of(magnitude) - 1 - layout.fraction_bits, layout.least_exponent());
  const int shift = last_place - 2 - exponent;
  const auto quarters =
      static_cast<u64>(shift > 0 ? shift_sticky(magnitude, shift) : magnitude << -shift);
  const u64 kept = quarters >> 2;
  const bool outward = rounds_outward(to.rounding, negative, (kept & 1) != 0, quarters & 3);

  // The hidden bit, and any carry out of the fraction, add to the exponent's field.
  const auto binade = static_cast<u128>(last_place - layout.least_exponent());
  const u128 code = (binade << layout.fraction_bits) + kept + (outward ? 1 : 0);
  if (code <= layout.largest()) return sign | static_cast<u64>(code);
  return sign | (rounds_outward(to.rounding, negative, true, 3) ? infinite(to) : layout.largest());
}

u64 narrow(Conversion to, double value) {
  const Layout& layout = layout_of(to.format);
  if (std::isnan(value)) return layout.nan();
  if (std::isinf(value)) return (value < 0 ? layout.sign() : 0) | infinite(to);
  const Exact exact = unpack(value);
  return round_to(to, exact.negative, exact.magnitude, exact.exponent);
}

double widen(Format from, u64 bits) {
  const Layout& layout = layout_of(from);
  const Exact exact = unpack(layout, bits);
  const u64 code = bits & layout.nan();
  if (code <= layout.largest()) {
    return from_bits<double>(
        round_to({Format::f64}, exact.negative, exact.magnitude, exact.exponent));
  }
  if (code == layout.largest() + 1 && layout.top == Top::infinity_and_nans) {
    return from_bits<double>((exact.negative ? kSign64 : 0) | kInfinity64);
  }
  return std::numeric_limits<double>::quiet_NaN();
}

u64 rounded_fma(Conversion to, double a, double b, double c) {
  if (!std::isfinite(a) || !std::isfinite(b)) return narrow(to, a * b + c);
  if (!std::isfinite(c)) return narrow(to, c);
  const Exact x = unpack(a);
  const Exact y = unpack(b);
  const Exact product{x.negative != y.negative, x.magnitude * y.magnitude, x.exponent + y.exponent};
  return rounded_sum(to, product, unpack(c));
}

u64 rounded_quotient(Conversion to, double a, double b) {
  if (!std::isfinite(a) || !std::isfinite(b) || a == 0 || b == 0) return narrow(to, a / b);
  const Exact x = widened(unpack(a), 127);
  const Exact y = unpack(b);
  const u128 quotient = x.magnitude / y.magnitude | (x.magnitude % y.magnitude != 0);
  return round_to(to, x.negative != y.negative, quotient, x.exponent - y.exponent);
}

u64 rounded_root(Conversion to, double a) {
  if (!std::isfinite(a) || a <= 0) return narrow(to, std::sqrt(a));
  // The true root is within half a place of the nearest one. Squaring that says on which side.
  const Exact root = unpack(std::sqrt(a));
  const Exact x = unpack(a);
  const u128 target = x.magnitude << (x.exponent - 2 * root.exponent);
  const u128 square = root.magnitude * root.magnitude;
  const u128 nudged = (root.magnitude << 3) + (square < target) - (square > target);
  return round_to(to, false, nudged, root.exponent - 3);
}

}  // namespace lanewise::engine
