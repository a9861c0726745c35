// Float instructions against the host's own arithmetic in each rounding mode, and against the host
// side of CUDA's headers for the narrow formats.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp4.h>
#include <cuda_fp6.h>
#include <cuda_fp8.h>
#include <gtest/gtest.h>

#include <cfenv>
#include <cmath>
#include <functional>
#include <limits>
#include <string>
#include <utility>

#include "engine/arithmetic/bits.hpp"
#include "engine/arithmetic/samples.hpp"
#include "engine/arithmetic/snippet.hpp"

namespace lanewise::engine {
namespace {

constexpr int kTrials = 10000;

const std::pair<std::string, int> kModes[] = {
    {".rn", FE_TONEAREST}, {".rz", FE_TOWARDZERO}, {".rm", FE_DOWNWARD}, {".rp", FE_UPWARD}};

template <class T>
T draw(Samples& samples) {
  if constexpr (std::is_integral_v<T>) return from_bits<T>(samples.integer(8 * sizeof(T)));
  return from_bits<T>(sizeof(T) == 4 ? samples.f32() : samples.f64());
}

// Compares an instruction with `oracle(a, b, c)`, which runs in the host's rounding mode `mode`.
// Which NaN comes out is a matter for the tables of cases.
template <class T, class Oracle>
void check(const std::string& text, int mode, Oracle oracle) {
  Snippet snippet(text);
  Samples samples(5);
  for (int i = 0; i < kTrials; ++i) {
    const T a = draw<T>(samples);
    const T b = draw<T>(samples);
    T c = draw<T>(samples);
    if constexpr (std::is_floating_point_v<T>) c = i % 8 == 0 ? -(a * b) : c;
    std::fesetround(mode);
    const volatile auto computed = oracle(a, b, c);
    std::fesetround(FE_TONEAREST);
    const auto expected = computed;
    const u64 actual = snippet(to_bits(a), to_bits(b), to_bits(c));
    if (std::isnan(expected) && std::isnan(from_bits<std::decay_t<decltype(expected)>>(actual)))
      continue;
    ASSERT_EQ(actual, to_bits(expected))
        << text << std::hex << " of " << to_bits(a) << ' ' << to_bits(b) << ' ' << to_bits(c);
  }
}

template <class T>
void check_arithmetic(const std::string& one, const std::string& two, const std::string& three) {
  for (const auto& [name, mode] : kModes) {
    check<T>("add" + (name + two), mode, [](T a, T b, T) { return a + b; });
    check<T>("sub" + (name + two), mode, [](T a, T b, T) { return a - b; });
    check<T>("mul" + (name + two), mode, [](T a, T b, T) { return a * b; });
    check<T>("div" + (name + two), mode, [](T a, T b, T) { return a / b; });
    check<T>("fma" + (name + three), mode, [](T a, T b, T c) { return std::fma(a, b, c); });
    check<T>("sqrt" + (name + one), mode, [](T a, T, T) { return std::sqrt(a); });
  }
}

TEST(FloatOracles, SinglePrecisionInEveryMode) {
  check_arithmetic<float>(".f32 r0, r1", ".f32 r0, r1, r2", ".f32 r0, r1, r2, r3");
}

TEST(FloatOracles, DoublePrecisionInEveryMode) {
  check_arithmetic<double>(".f64 d0, d1", ".f64 d0, d1, d2", ".f64 d0, d1, d2, d3");
}

// long double holds every 64-bit integer.
template <class To, class From>
void check_conversion(const std::string& rest) {
  for (const auto& [name, mode] : kModes) {
    if constexpr (std::is_floating_point_v<To>) {
      check<From>("cvt" + (name + rest), mode,
                  [](From a, From, From) { return static_cast<To>(static_cast<long double>(a)); });
    } else {
      using Limits = std::numeric_limits<To>;
      const std::string opcode = "cvt" + name + "i";
      check<From>(opcode + rest, mode, [](From a, From, From) {
        const u64 top = u64{1} << (8 * sizeof(To) - 1);
        if (std::isnan(a)) return sizeof(From) == 8 || sizeof(To) == 8 ? top : 0;
        const auto whole = std::clamp<long double>(std::nearbyint(a), Limits::min(), Limits::max());
        return static_cast<u64>(static_cast<To>(whole)) & low_bits(8 * sizeof(To));
      });
    }
  }
}

TEST(FloatOracles, ConversionsInEveryMode) {
  check_conversion<float, double>(".f32.f64 r0, d1");
  check_conversion<float, s32>(".f32.s32 r0, r1");
  check_conversion<float, u32>(".f32.u32 r0, r1");
  check_conversion<float, s64>(".f32.s64 r0, d1");
  check_conversion<float, u64>(".f32.u64 r0, d1");
  check_conversion<double, s32>(".f64.s32 d0, r1");
  check_conversion<double, s64>(".f64.s64 d0, d1");
  check_conversion<double, u64>(".f64.u64 d0, d1");
  check_conversion<s8, float>(".s8.f32 c0, r1");
  check_conversion<u16, double>(".u16.f64 h0, d1");
  check_conversion<s32, float>(".s32.f32 r0, r1");
  check_conversion<u32, float>(".u32.f32 r0, r1");
  check_conversion<s32, double>(".s32.f64 r0, d1");
  check_conversion<u32, double>(".u32.f64 r0, d1");
  check_conversion<s64, float>(".s64.f32 d0, r1");
  check_conversion<u64, double>(".u64.f64 d0, d1");
}

template <class T>
void check_comparisons(const std::string& rest) {
  const auto both = [&](const std::string& name, auto holds) {
    check<T>("setp." + name + rest, FE_TONEAREST,
             [&](T a, T b, T) { return !std::isunordered(a, b) && holds(a, b); });
    check<T>("setp." + name + "u" + rest, FE_TONEAREST,
             [&](T a, T b, T) { return std::isunordered(a, b) || holds(a, b); });
  };
  both("eq", std::equal_to());
  both("ne", std::not_equal_to());
  both("lt", std::less());
  both("le", std::less_equal());
  both("gt", std::greater());
  both("ge", std::greater_equal());
  check<T>("setp.num" + rest, FE_TONEAREST, [](T a, T b, T) { return !std::isunordered(a, b); });
  check<T>("setp.nan" + rest, FE_TONEAREST, [](T a, T b, T) { return std::isunordered(a, b); });
}

TEST(FloatOracles, Comparisons) {
  check_comparisons<float>(".f32 p0, r1, r2");
  check_comparisons<double>(".f64 p0, d1, d2");
}

u16 code_of(__half value) { return static_cast<__half_raw>(value).x; }
u16 code_of(__nv_bfloat16 value) { return static_cast<__nv_bfloat16_raw>(value).x; }
float f16_value(u64 code) { return __half2float(__half_raw{static_cast<u16>(code)}); }
float bf16_value(u64 code) { return from_bits<float>(code << 16); }

TEST(FloatOracles, EveryHalfWidens) {
  Snippet widen("cvt.f32.f16 r0, h1");
  for (u32 code = 0; code <= 0xFFFF; ++code)
    ASSERT_EQ(widen(code), to_bits(f16_value(code))) << code;
}

TEST(FloatOracles, NarrowingToSixteenBits) {
  const auto one = [](const std::string& text, auto convert) {
    check<float>(text, FE_TONEAREST, [&](float a, float, float) { return code_of(convert(a)); });
  };
  one("cvt.rn.f16.f32 h0, r1", __float2half_rn);
  one("cvt.rz.f16.f32 h0, r1", __float2half_rz);
  one("cvt.rm.f16.f32 h0, r1", __float2half_rd);
  one("cvt.rp.f16.f32 h0, r1", __float2half_ru);
  one("cvt.rn.bf16.f32 h0, r1", __float2bfloat16_rn);
  one("cvt.rz.bf16.f32 h0, r1", __float2bfloat16_rz);
  one("cvt.rm.bf16.f32 h0, r1", __float2bfloat16_rd);
  one("cvt.rp.bf16.f32 h0, r1", __float2bfloat16_ru);
  check<double>("cvt.rn.f16.f64 h0, d1", FE_TONEAREST,
                [](double a, double, double) { return code_of(__double2half(a)); });
}

// Truncated, with the last bit set if that lost anything: safe to round again.
double fma_rounded_to_odd(double a, double b, double c) {
  std::feclearexcept(FE_INEXACT);
  std::fesetround(FE_TOWARDZERO);
  const volatile double truncated = std::fma(a, b, c);
  std::fesetround(FE_TONEAREST);
  return from_bits<double>(to_bits<double>(truncated) | (std::fetestexcept(FE_INEXACT) != 0));
}

TEST(FloatOracles, HalfFmaRoundsOnce) {
  Snippet f16("fma.rn.f16 h0, h1, h2, h3");
  Snippet bf16("fma.rn.bf16 h0, h1, h2, h3");
  Samples samples(7);
  for (int i = 0; i < 5 * kTrials; ++i) {
    const u64 h[] = {samples.real(5, 10), samples.real(5, 10), samples.real(5, 10)};
    const u64 b[] = {samples.real(8, 7), samples.real(8, 7), samples.real(8, 7)};
    ASSERT_EQ(f16(h[0], h[1], h[2]), code_of(__double2half(fma_rounded_to_odd(
                                         f16_value(h[0]), f16_value(h[1]), f16_value(h[2])))))
        << std::hex << h[0] << ' ' << h[1] << ' ' << h[2];
    ASSERT_EQ(bf16(b[0], b[1], b[2]), code_of(__double2bfloat16(fma_rounded_to_odd(
                                          bf16_value(b[0]), bf16_value(b[1]), bf16_value(b[2])))))
        << std::hex << b[0] << ' ' << b[1] << ' ' << b[2];
  }
}

// Every bf16, and its two neighbours in f32, hits each tie of the narrow formats from both sides.
template <class Oracle>
void check_narrowing(const std::string& text, Oracle oracle) {
  Snippet snippet(text);
  for (u32 code = 0; code <= 0xFFFF; ++code) {
    for (const u32 bits : {(code << 16) - 1, code << 16, (code << 16) + 1}) {
      ASSERT_EQ(snippet(0, bits), oracle(from_bits<float>(bits)))
          << text << " of " << std::hex << bits;
    }
  }
}

template <class Oracle>
void check_widening(const std::string& text, u32 codes, Oracle oracle) {
  Snippet snippet(text);
  for (u32 code = 0; code < codes; ++code)
    ASSERT_EQ(snippet(code), oracle(code).x) << text << " of " << code;
}

TEST(FloatOracles, FormatsOfEightBitsAndFewer) {
  for (const auto kind : {__NV_E4M3, __NV_E5M2}) {
    const std::string name = kind == __NV_E4M3 ? "e4m3x2" : "e5m2x2";
    check_narrowing("cvt.rn.satfinite." + name + ".f32 h0, r1, r2",
                    [&](float a) { return __nv_cvt_float_to_fp8(a, __NV_SATFINITE, kind); });
    check_widening("cvt.rn.f16x2." + name + " r0, h1", 256,
                   [&](u8 code) { return __nv_cvt_fp8_to_halfraw(code, kind); });
  }
  for (const auto kind : {__NV_E2M3, __NV_E3M2}) {
    const std::string name = kind == __NV_E2M3 ? "e2m3x2" : "e3m2x2";
    check_narrowing("cvt.rn.satfinite." + name + ".f32 h0, r1, r2",
                    [&](float a) { return __nv_cvt_float_to_fp6(a, kind, cudaRoundNearest); });
    check_widening("cvt.rn.f16x2." + name + " r0, h1", 64,
                   [&](u8 code) { return __nv_cvt_fp6_to_halfraw(code, kind); });
  }
  check_narrowing("cvt.rn.satfinite.e2m1x2.f32 c0, r1, r2",
                  [](float a) { return __nv_cvt_float_to_fp4(a, __NV_E2M1, cudaRoundNearest); });
  check_widening("cvt.rn.f16x2.e2m1x2 r0, c1", 16,
                 [](u8 code) { return __nv_cvt_fp4_to_halfraw(code, __NV_E2M1); });
  check_narrowing("cvt.rp.satfinite.ue8m0x2.f32 h0, r1, r2", [](float a) {
    return __nv_cvt_float_to_e8m0(a, __NV_SATFINITE, cudaRoundPosInf);
  });
  check_narrowing("cvt.rz.ue8m0x2.f32 h0, r1, r2",
                  [](float a) { return __nv_cvt_float_to_e8m0(a, __NV_NOSAT, cudaRoundZero); });
}

}  // namespace
}  // namespace lanewise::engine
