// Instructions against values worked out from the PTX manual, and the shape of their lowering.
//
// A line of cases/*.txt reads `instructions : inputs -> results`, in the terms of snippet.hpp.
#include <gmock/gmock.h>

#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include "engine/arithmetic/bits.hpp"
#include "engine/arithmetic/error_bounds.hpp"
#include "engine/arithmetic/snippet.hpp"
#include "engine/decode/atomic_functions.hpp"
#include "ptx/syntax/words.hpp"

namespace lanewise::engine {
namespace {

std::vector<u64> numbers_in(const std::string& text) {
  std::istringstream words(text);
  std::vector<u64> numbers;
  for (std::string word; words >> word;) numbers.push_back(std::stoull(word, nullptr, 0));
  return numbers;
}

// The size of the register that the last instruction writes first, for cutting negative results.
unsigned result_bits(const std::string& instructions) {
  const std::size_t last = instructions.rfind("; ");
  const std::size_t space = instructions.find(' ', last == std::string::npos ? 0 : last + 2);
  switch (instructions[space + 1]) {
    case 'h': return 16;
    case 'r': return 32;
    default: return 64;
  }
}

class Cases : public testing::TestWithParam<std::string> {};

TEST_P(Cases, GiveTheManualsValues) {
  const std::string path = "cases/" + GetParam() + ".txt";
  std::ifstream file(path);
  int cases = 0;
  int number = 0;
  for (std::string line; std::getline(file, line);) {
    ++number;
    if (line.empty() || line[0] == '#') continue;
    const testing::ScopedTrace trace(path.c_str(), number, line);
    const std::size_t colon = line.find(" : ");
    const std::size_t arrow = line.find("->");
    const std::string instructions = line.substr(0, colon);
    std::vector<u64> expected = numbers_in(line.substr(arrow + 2));
    expected.at(0) &= low_bits(result_bits(instructions));
    const std::vector<u64> inputs = numbers_in(line.substr(colon + 2, arrow - colon - 2));
    EXPECT_NO_THROW(EXPECT_EQ(Snippet(instructions).run(inputs), expected));
    ++cases;
  }
  EXPECT_GT(cases, 0) << path;
}

INSTANTIATE_TEST_SUITE_P(Families, Cases,
                         testing::Values("integer", "bits", "compare", "float", "convert", "video"),
                         [](const auto& test) { return test.param; });

TEST(Lowering, RefusesWhatItCannotHonourAndWritesNothing) {
  for (const char* text : {
           "activemask.b32 r0",
           "fma.rn.oob.f16 h0, h1, h2, h3",
           "cvt.rs.satfinite.e4m3x4.f32 r0, {r1, r2, r3, r4}, r5",
           "add.sat.u32 r0, r1, r2",
           "add.rz.f16 h0, h1, h2",
           "add.ftz.f64 d0, d1, d2",
           "add.s32.s32 r0, r1, r2",
           "add.s32 r0, r1",
           "add.s32 r0, r1, r2, r3",
           "mul.s32 r0, r1, r2",
           "mul.wide.s64 d0, d1, d2",
           "setp.ltu.s32 p0, r1, r2",
           "cvt.s32.f32 r0, r1",
           "sin.approx.f64 d0, d1",
       }) {
    const Snippet snippet(text, /*verified=*/false);
    EXPECT_FALSE(snippet.is_supported()) << text;
    EXPECT_FALSE(snippet.assigns()) << text;
  }
}

// The decoder folds these into addresses.
TEST(Lowering, AddressArithmeticIsOnePrimitiveEach) {
  using enum Primitive;
  EXPECT_THAT(Snippet("add.s32 r0, r1, 4; mul.wide.s32 d0, r0, 4; shl.b64 d0, d0, 1; "
                      "mul.lo.s64 d0, d0, 3; add.s64 d0, d0, d2; cvt.u32.u64 r0, d0; "
                      "cvt.s64.s32 d0, r0; cvt.u32.u64 r0, d0; cvt.u64.u32 d0, r0")
                  .primitives(),
              testing::ElementsAre(add_32, mul_wide_s32, shl_64, mul_64, add_64, low_half,
                                   sign_extend_32, low_half, zero_extend_32));
}

TEST(Lowering, CommonInstructionsAreOneOrTwoVectorPrimitives) {
  const SimdTarget best = simd_targets().front();
  for (const char* text : {
           "mad.lo.s32 r0, r1, r2, r3",    "div.s32 r0, r1, r2",
           "rem.u32 r0, r1, r2",           "mul.hi.u32 r0, r1, r2",
           "bfe.s32 r0, r1, 4, 8",         "bfe.u32 r0, r1, 4, 8",
           "shf.l.wrap.b32 r0, r1, r1, 7", "prmt.b32 r0, r1, r2, 0x5410",
           "setp.lt.s16 p0, h1, h2",       "setp.geu.f32 p0, r1, r2",
           "fma.rm.f32 r0, r1, r2, r3",    "fma.rn.ftz.f32 r0, r1, r2, r3",
           "add.rz.f32 r0, r1, r2",        "div.approx.ftz.f32 r0, r1, r2",
           "ex2.approx.ftz.f32 r0, r1",    "lg2.approx.ftz.f32 r0, r1",
           "sin.approx.ftz.f32 r0, r1",    "rsqrt.approx.ftz.f32 r0, r1",
           "rcp.approx.ftz.f64 d0, d1",    "sqrt.rn.f64 d0, d1",
           "cvt.sat.f32.f32 r0, r1",       "cvt.rni.s32.f32 r0, r1",
           "cvt.rn.f32.u32 r0, r1",        "cvt.rn.f16.f32 h0, r1",
           "cvt.f32.f16 r0, h1",           "fma.rn.f16x2 r0, r1, r2, r3",
           "add.rz.f64 d0, d1, d2",        "cvt.rni.s64.f64 d0, d1",
           "cvt.rp.f32.s32 r0, r1",        "max.ftz.f32 r0, r1, r2",
           "max.bf16x2 r0, r1, r2",        "fma.rn.relu.f16x2 r0, r1, r2, r3",
           "sub.bf16 h0, h1, h2",          "dp4a.s32.s32 r0, r1, r2, r3",
       }) {
    const std::vector<Primitive> primitives = Snippet(text).primitives();
    EXPECT_THAT(primitives, testing::SizeIs(testing::AnyOf(1, 2))) << text;
    if (name_of(best) != "AVX2") continue;
    for (const Primitive primitive : primitives) {
      EXPECT_NE(find_handler(primitive, 0, best), find_handler(primitive, 0, SimdTarget::reference))
          << text;
    }
  }
}

TEST(Approximations, StayWithinTheManualsBounds) {
  for (const ErrorBound& bound : error_bounds::kAll) {
    const double worst = worst_error(bound, 4099);
    EXPECT_GT(worst, 0) << bound.name;
    EXPECT_LE(std::log2(worst), bound.log2_of_bound) << bound.name;
  }
}

TEST(Approximations, SineOfAHugeAngleIsAtMostOne) {
  Snippet sine("sin.approx.f32 r0, r1");
  for (u32 bits = to_bits(1e3F); bits < kInfinity32; bits += 100'003) {
    ASSERT_LE(std::fabs(from_bits<float>(sine(bits))), 1) << std::hex << bits;
  }
}

TEST(AtomicArithmetic, RoundsAndFlushesAsTheInstructionsDo) {
  const auto atom = [](const std::string& words, u64 old, u64 operand) {
    const ptx::Instruction instruction = ptx::decode_mnemonic("atom." + words);
    const AtomicFunction function =
        atomic_function(instruction, instruction.space == ptx::Space::shared);
    return function(old, operand, 0) & low_bits(ptx::bits_of(instruction.type()));
  };
  EXPECT_EQ(atom("shared.add.f32", 1, 1), 2);
  EXPECT_EQ(atom("global.add.f32", 1, 1), 0);
  EXPECT_EQ(atom("add.f64", to_bits(1.5), to_bits(2.0)), to_bits(3.5));
  EXPECT_EQ(atom("add.f16", 0x3C01, 0x1000), 0x3C02);
  EXPECT_EQ(atom("add.f16x2", 0x3C00'3C01, 0x3C00'1000), 0x4000'3C02);
  EXPECT_EQ(atom("add.bf16", 0x7F80, 0xFF80), kCanonicalNan16);
  EXPECT_EQ(atom("min.f16", 0x7E00, 0xC000), 0xC000);
  EXPECT_EQ(atom("max.f16", 0x8000, 0), 0);
  EXPECT_EQ(atom("min.bf16", 0xBF80, 0xC000), 0xC000);
  EXPECT_EQ(atom("max.bf16", 0xBF80, 0xC000), 0xBF80);
}

}  // namespace
}  // namespace lanewise::engine
