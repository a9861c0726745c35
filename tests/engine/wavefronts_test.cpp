// Wavefronts of shared accesses: known counts, and the engine and the analysis held to one
// definition.
#include "analysis/wavefronts.hpp"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <random>

#include "analysis/accesses.hpp"
#include "engine/harness.hpp"
#include "ptx/parser.hpp"

namespace lanewise::engine {
namespace {

using analysis::Wavefronts;

constexpr std::uint32_t kWholeWarp = ~0U;
const char* const kLargeTile = ".shared .align 128 .b8 tile[32768];";

template <typename Element>
Wavefronts wavefronts_of(unsigned bytes, bool is_load, Element element,
                         std::uint32_t active = kWholeWarp) {
  std::array<std::uint64_t, 32> addresses{};
  for (unsigned lane = 0; lane < 32; ++lane) addresses[lane] = std::uint64_t{bytes} * element(lane);
  return analysis::count_wavefronts(addresses, active, bytes, is_load);
}

TEST(Wavefronts, PhasesNeitherConflictNorShareABroadcast) {
  for (const bool is_load : {true, false}) {
    const auto count = [&](unsigned bytes, auto element) {
      return wavefronts_of(bytes, is_load, element);
    };
    EXPECT_EQ(count(16, [](unsigned n) { return n; }), (Wavefronts{4, 4, 1}));
    EXPECT_EQ(count(16, [](unsigned n) { return n % 8; }), (Wavefronts{4, 4, 1}));
    EXPECT_EQ(count(16, [](unsigned n) { return n % 8 * 8 + n / 8; }), (Wavefronts{32, 4, 8}));
    EXPECT_EQ(count(16, [](unsigned n) { return n == 9 ? 0 : n; }), (Wavefronts{5, 4, 2}));
    EXPECT_EQ(count(8, [](unsigned n) { return n % 16; }), (Wavefronts{2, 2, 1}));
    EXPECT_EQ(count(8, [](unsigned n) { return n % 4 * 16 + n / 4; }), (Wavefronts{8, 2, 4}));
  }
}

TEST(Wavefronts, OnlyLoadsPairUp) {
  const auto neighbours = [](unsigned n) { return n / 2; };
  const auto next_but_one = [](unsigned n) { return n & ~2U; };
  const auto mixed = [](unsigned n) { return n < 16 ? n / 2 : n & ~2U; };
  EXPECT_EQ(wavefronts_of(8, true, neighbours), (Wavefronts{1, 1, 1}));
  EXPECT_EQ(wavefronts_of(8, false, neighbours), (Wavefronts{2, 2, 1}));
  EXPECT_EQ(wavefronts_of(16, true, neighbours), (Wavefronts{2, 2, 1}));
  EXPECT_EQ(wavefronts_of(16, false, neighbours), (Wavefronts{4, 4, 1}));
  EXPECT_EQ(wavefronts_of(16, true, next_but_one), (Wavefronts{4, 2, 2}));
  EXPECT_EQ(wavefronts_of(16, true, mixed), (Wavefronts{4, 4, 1}));
}

TEST(Wavefronts, APhaseWithoutLanesIsFree) {
  const auto dense = [](unsigned n) { return n; };
  EXPECT_EQ(wavefronts_of(16, false, dense, 0x00FF00FF), (Wavefronts{2, 2, 1}));
  EXPECT_EQ(wavefronts_of(16, false, dense, 0x1FF), (Wavefronts{2, 2, 1}));
  EXPECT_EQ(wavefronts_of(8, true, dense, 0xFFFF0000), (Wavefronts{1, 1, 1}));
  // An inactive partner agrees.
  EXPECT_EQ(wavefronts_of(
                8, true, [](unsigned n) { return n / 2 + n % 2 * 99; }, 0x55555555),
            (Wavefronts{1, 1, 1}));
}

std::string data_of(unsigned bytes) {
  return bytes == 16 ? "{%r4, %r5, %r6, %r7}" : bytes == 8 ? "%rd4" : "%r4";
}

std::string access_text(const std::string& space, unsigned bytes, bool is_load,
                        const std::string& address) {
  const std::string type = bytes == 16 ? "v4.u32" : fmt::format("u{}", 8 * bytes);
  return is_load ? fmt::format("ld{}.{} {}, [{}];", space, type, data_of(bytes), address)
                 : fmt::format("st{}.{} [{}], {};", space, type, address, data_of(bytes));
}

Traffic traffic_of(const Wavefronts& wavefronts, unsigned requests) {
  return {requests, requests * wavefronts.count, requests * wavefronts.ideal};
}

// A load and a store share each index register, and four warps make two turns, so the patterns and
// the gangs use what they remember.
TEST(Wavefronts, EveryPathOfTheEngineCountsByTheDefinition) {
  std::mt19937 random(2);  // NOLINT(bugprone-random-generator-seed): the test is repeatable
  for (int round = 0; round < 150; ++round) {
    const unsigned bytes = 1U << round % 5;
    const std::uint32_t active = round % 3 != 0 ? kWholeWarp : (random() >> random() % 28) | 1;
    const unsigned partner = random() % 3;
    const unsigned range = 2U << random() % 9;
    std::vector<std::uint32_t> elements = tabulate(32, [&](auto) { return random() % range; });
    for (unsigned lane = 0; lane < 32; ++lane) elements[lane] = elements[lane & ~partner];
    const bool is_generic = round % 2 == 0;
    const std::string space = is_generic ? "" : ".shared";
    const std::string guard = active == kWholeWarp ? "" : "@%p0 ";
    const std::string body = fmt::format(
        R"(mad.wide.u32 %rd1, %lane, 4, %out; ld.u32 %r2, [%rd1]; mov.u32 %r9, 0; {0}.u64 %rd2, tile; mad.wide.u32 %rd3, %r2, {1}, %rd2; bfe.u32 %r3, {2}, %lane, 1; setp.ne.u32 %p0, %r3, 0; TURN:
        {3}{4}
        {3}{5}
        {3}{6}
        {3}{7}
        add.u32 %r9, %r9, 1; setp.lt.u32 %p1, %r9, 2; @%p1 bra TURN;)",
        is_generic ? "cvta.shared" : "mov", bytes, active, guard,
        access_text(space, bytes, true, "%rd3"), access_text(space, bytes, false, "%rd3"),
        access_text(space, bytes, true, "%rd2"), access_text(space, bytes, false, "%rd2"));
    const Outcome outcome = run_everywhere(
        {.body = body, .block = {128}, .declarations = kLargeTile, .memory = elements});
    const auto own = [&](unsigned lane) { return elements[lane]; };
    const auto first = [](unsigned) { return 0; };
    ASSERT_EQ(outcome.lines[1].shared, traffic_of(wavefronts_of(bytes, true, own, active), 8));
    ASSERT_EQ(outcome.lines[2].shared, traffic_of(wavefronts_of(bytes, false, own, active), 8));
    ASSERT_EQ(outcome.lines[3].shared, traffic_of(wavefronts_of(bytes, true, first, active), 8));
    ASSERT_EQ(outcome.lines[4].shared, traffic_of(wavefronts_of(bytes, false, first, active), 8));
    if (HasFailure()) return;
  }
}

TEST(Wavefronts, AtomicsAndAsynchronousCopiesHaveAStoresPhases) {
  const Outcome outcome = run_everywhere({.body = R"(
    mov.u32 %r1, tile; shr.u32 %r2, %t, 1; mad.lo.u32 %r3, %r2, 8, %r1; and.b32 %r4, %t, 7; shr.u32 %r5, %t, 3; mad.lo.u32 %r4, %r4, 8, %r5; mad.lo.u32 %r4, %r4, 16, %r1;
    red.shared.add.u64 [%r3], 1;
    cp.async.cg.shared.global [%r4], [%out], 16;)",
                                          .declarations = kLargeTile});
  EXPECT_EQ(outcome.lines[2].shared, (Traffic{1, 2, 2}));
  EXPECT_EQ(outcome.lines[3].shared, (Traffic{1, 32, 4}));
}

// The analysis is told the strides of %r1, and the engine finds the addresses by running.
void expect_agreement(const std::string& instruction, Dim3 block, int x_stride, int y_stride,
                      int row_stride = 0) {
  const std::string body = fmt::format(
      "mov.u32 %r1, tile; mov.u32 %r2, %tid.y; mad.lo.s32 %r1, %t, {}, %r1; mad.lo.s32 %r1, %r2, "
      "{}, %r1; mov.u32 %r3, {};\n{}",
      x_stride, y_stride, row_stride, instruction);
  const Outcome outcome = run_once({.body = body, .block = block, .declarations = kLargeTile});
  const ptx::Module module = ptx::parse(
      ".version 9.0\n.target sm_90\n.address_size 64\n.entry k() { .reg .b32 %r<32>; .reg .b64 "
      "%rd<16>;" +
          instruction + "}",
      "k.ptx");
  analysis::Value address = analysis::Value::uniform(32);
  address.stride[0] = x_stride;
  address.stride[1] = y_stride;
  const analysis::AccessShape shape = analysis::classify(
      analysis::accesses_of(module.functions[0].blocks[0].instructions[0]).at(0), address,
      analysis::ThreadGroups(module.functions[0], ptx::Extent{block.x, block.y, 1},
                             analysis::Scope::warp),
      analysis::Value::constant(row_stride, 32));
  EXPECT_EQ(outcome.lines[1].shared, (Traffic{1, shape.wavefronts, shape.ideal_wavefronts}))
      << body << " in a block of " << block.x << " x " << block.y << outcome.message();
}

TEST(Wavefronts, TheAnalysisPredictsWhatTheEngineCounts) {
  std::mt19937 random(3);  // NOLINT(bugprone-random-generator-seed): the test is repeatable
  for (int round = 0; round < 300; ++round) {
    const unsigned bytes = 1U << round % 5;
    const unsigned width = 1 + random() % (round % 2 == 0 ? 4 : 32);
    const auto stride = [&] { return bytes * (random() % 4 == 0 ? 0 : random() % 33); };
    expect_agreement(access_text(".shared", bytes, random() % 2 == 0, "%r1"), {width, 32 / width},
                     stride(), stride());
  }
}

TEST(Wavefronts, SoItDoesForMatrices) {
  const std::string eight = "{%r4, %r5, %r6, %r7, %r8, %r9, %r10, %r11}";
  for (const int pitch : {0, 16, 32, 48, 64, 128}) {
    expect_agreement("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r4}, [%r1];", {32}, pitch, 0);
    expect_agreement("stmatrix.sync.aligned.m8n8.x2.shared.b16 [%r1], {%r4, %r5};", {32}, pitch, 0);
    for (const std::string& load :
         {"a.sync.aligned.row.m16n16k16.shared.f16 " + eight,
          "c.sync.aligned.row.m16n16k16.shared.f32 " + eight,
          std::string("a.sync.aligned.row.m16n16k8.shared.tf32 {%r4, %r5, %r6, %r7}"),
          std::string("b.sync.aligned.col.m16n16k16.shared.s8 {%r4, %r5}"),
          std::string("a.sync.aligned.row.m8n8k4.shared.f64 {%rd4}")}) {
      expect_agreement("wmma.load." + load + ", [%r1], %r3;", {32}, 0, 0, pitch + 16);
    }
  }
}

}  // namespace
}  // namespace lanewise::engine
