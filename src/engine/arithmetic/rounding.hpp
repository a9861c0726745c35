// Rounding in software, to any of PTX's float formats in any direction.
//
// Everything is computed in integers, so the host's rounding mode is never changed. Results are bit
// patterns of the format. A NaN comes out as all ones below the sign.
#pragma once

#include "engine/arithmetic/bits.hpp"

namespace lanewise::engine {

enum class Rounding : u8 { nearest, zero, down, up, nearest_away };

// tf32 is taken as a format of 19 bits.
enum class Format : u8 { f64, f32, tf32, f16, bf16, e5m2, e4m3, e3m2, e2m3, e2m1 };

struct Conversion {
  Format format = Format::f32;
  Rounding rounding = Rounding::nearest;
  bool finite = false;  // .satfinite; implied for a format that has no infinity

  // As the source of a primitive. Any bits decode to some conversion.
  u32 encode() const;
  static Conversion decode(u32 bits);
};

// (-1)^negative * magnitude * 2^exponent. An inexact magnitude must have its lowest bit set, and
// that bit must lie at least two places below the last one that the format keeps.
u64 round_to(Conversion to, bool negative, u128 magnitude, int exponent);

u64 narrow(Conversion to, double value);

// Exact. Bits above the format's are ignored.
double widen(Format from, u64 bits);

// a * b + c, a / b and the square root, each rounded once.
u64 rounded_fma(Conversion to, double a, double b, double c);
u64 rounded_quotient(Conversion to, double a, double b);
u64 rounded_root(Conversion to, double a);

}  // namespace lanewise::engine
