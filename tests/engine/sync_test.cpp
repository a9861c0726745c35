// Barriers, warp collectives, and threads that wait for each other.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include "engine/harness.hpp"
#include "ptx/parser.hpp"

namespace lanewise::engine {
namespace {

using testing::AllOf;
using testing::Each;
using testing::HasSubstr;
using testing::StartsWith;

const char* const kTile = ".shared .align 16 .b32 tile[1024];";

TEST(Barrier, ExitedThreadsCountAsArrived) {
  const Outcome outcome = run_everywhere({R"(
    setp.ge.u32 %p0, %t, 40; @%p0 bra END;
    mov.u32 %r2, tile; mad.lo.u32 %r3, %t, 4, %r2; st.shared.u32 [%r3], %t;
    bar.sync 0;
    sub.u32 %r4, 39, %t; mad.lo.u32 %r3, %r4, 4, %r2; ld.shared.u32 %r5, [%r3]; st.u32 [%mine], %r5;
    END: ret;)",
                                          {128},
                                          {1},
                                          kTile});
  EXPECT_EQ(outcome.words(0, 40), tabulate(40, [](auto t) { return 39 - t; }));
  EXPECT_EQ(outcome.lines[3].warps, 2);
}

TEST(Barrier, OneWarpMayReachItThroughTwoInstructions) {
  const Outcome outcome = run_everywhere({R"(
    and.b32 %r2, %t, 1; setp.eq.u32 %p0, %r2, 0; @%p0 bra EVEN;
    barrier.sync 0; ld.shared.u32 %r3, [tile]; bra END;
    EVEN: st.shared.u32 [tile], 5; barrier.sync 0; mov.u32 %r3, 5;
    END: st.u32 [%mine], %r3;)",
                                          {64},
                                          {1},
                                          kTile});
  EXPECT_THAT(outcome.words(0, 64), Each(5));
  EXPECT_EQ(outcome.lines[4].warps, 2);
}

TEST(Barrier, WarpsAdvanceTogetherWhereOneIsMissing) {
  const Outcome outcome = run_everywhere({R"(
    mov.u32 %r2, tile; mad.lo.u32 %r3, %t, 4, %r2; sub.u32 %r4, 999, %t; mad.lo.u32 %r4, %r4, 4, %r2;
    TURN: add.u32 %r9, %r9, 1; st.shared.u32 [%r3], %r9; ld.shared.u32 %r5, [%r4]; add.u32 %r6, %r6, %r5;
    bar.sync 0; setp.lt.u32 %p0, %r9, 3; @%p0 bra TURN;
    st.u32 [%mine], %r6;)",
                                          {1000},
                                          {1},
                                          kTile});
  EXPECT_THAT(outcome.words(0, 1000), Each(1 + 2 + 3));
}

TEST(Barrier, Reductions) {
  const Outcome outcome = run_everywhere({R"(
    setp.lt.u32 %p0, %t, 45; setp.lt.u32 %p1, %t, 70;
    bar.red.popc.u32 %r2, 0, !%p0; bar.red.and.pred %p2, 0, %p0; bar.red.or.pred %p3, 1, %p0; bar.red.and.pred %p4, 0, %p1;
    @%p2 add.u32 %r2, %r2, 100; @%p3 add.u32 %r2, %r2, 1000; @%p4 add.u32 %r2, %r2, 10000; st.u32 [%mine], %r2;)",
                                          {70}});
  EXPECT_THAT(outcome.words(0, 70), Each(11025));
}

TEST(Barrier, ProducerAndConsumer) {
  const Outcome outcome = run_everywhere({R"(
    setp.ge.u32 %p0, %t, 32; @%p0 bra PRODUCE;
    bar.sync 1, 64; ld.shared.u32 %r2, [tile]; st.u32 [%mine], %r2; bar.arrive 2, 64; exit;
    PRODUCE: st.shared.u32 [tile], 9; bar.arrive 1, 64; bar.sync 2, 64; st.shared.u32 [tile], 0;)",
                                          {64},
                                          {1},
                                          kTile});
  EXPECT_THAT(outcome.words(0, 32), Each(9));
}

TEST(Barrier, DifferentBarriersDeadlock) {
  const auto message = [](unsigned split) {
    return run_everywhere(
               {fmt::format("setp.lt.u32 %p0, %t, {};\n@%p0 barrier.sync 1;\n@!%p0 barrier.sync 2;",
                            split),
                {64}})
        .message();
  };
  EXPECT_THAT(message(32), AllOf(StartsWith("kernel.cu:1: error: deadlock"),
                                 HasSubstr("warp 1: at barrier 2 (kernel.cu:2), with 32 of 64")));
  EXPECT_THAT(message(8), AllOf(StartsWith("kernel.cu:1: error: deadlock"),
                                HasSubstr("lanes 8-31: waiting at kernel.cu:2")));
}

struct CollectiveCase {
  const char* code;  // leaves its result in %r2; %p1 adds 1000
  std::uint32_t (*expected)(std::uint32_t lane);
};

TEST(Collectives, AsTheManualDefinesThem) {
  using u32 = std::uint32_t;
  const CollectiveCase cases[] = {
      {"shfl.sync.up.b32 %r2|%p1, %t, 3, 0, -1;", [](u32 t) { return t < 3 ? t : t + 997; }},
      {"shfl.sync.down.b32 %r2|%p1, %t, 2, 0x181f, -1;",
       [](u32 t) { return t % 8 >= 6 ? t : t + 1002; }},
      {"shfl.sync.bfly.b32 %r2, %t, 5, 31, -1;", [](u32 t) { return t ^ 5; }},
      {"add.u32 %r3, %t, 1; shfl.sync.idx.b32 %r2, %t, %r3, 0x101f, -1;",
       [](u32 t) { return (t & 16) | ((t + 1) & 15); }},
      {"setp.lt.u32 %p0, %t, 5; vote.sync.ballot.b32 %r2, !%p0, -1;", [](u32) { return ~31U; }},
      {"setp.lt.u32 %p0, %t, 12; vote.sync.all.pred %p1, %p0, %r9;",
       [](u32 t) { return t < 8 ? 1000U : 0; }},
      {"setp.lt.u32 %p0, %t, 12; vote.sync.any.pred %p1, %p0, %r9;",
       [](u32 t) { return t < 16 ? 1000U : 0; }},
      {"setp.lt.u32 %p0, %t, 12; vote.sync.uni.pred %p1, %p0, %r9;",
       [](u32 t) { return t / 8 != 1 ? 1000U : 0; }},
      {"and.b32 %r3, %t, 3; cvt.u64.u32 %rd1, %r3; shl.b64 %rd1, %rd1, 40; match.any.sync.b64 %r2, "
       "%rd1, -1;",
       [](u32 t) { return 0x11111111U << t % 4; }},
      {"min.u32 %r3, %t, 24; match.all.sync.b32 %r2|%p1, %r3, %r9;",
       [](u32 t) { return t < 24 ? 0 : 0xFF000000 + 1000; }},
      {"redux.sync.add.u32 %r2, %t, %r9;", [](u32 t) { return t / 8 * 64 + 28; }},
      {"sub.s32 %r3, 5, %t; redux.sync.min.s32 %r2, %r3, -1;", [](u32) { return -26U; }},
      {"elect.sync %r2|%p1, -1;", [](u32 t) { return t == 0 ? 1000U : 0; }},
  };
  for (const auto& [code, expected] : cases) {  // %r9 is the mask of the lane's group of eight
    const Outcome outcome =
        run_everywhere({fmt::format("and.b32 %r9, %t, 24; shl.b32 %r9, 255, %r9; {} @%p1 add.u32 "
                                    "%r2, %r2, 1000; st.u32 [%mine], %r2;",
                                    code)});
    EXPECT_EQ(outcome.words(0, 32), tabulate(32, expected)) << code;
    EXPECT_TRUE(outcome.result.warnings.empty()) << code;
  }
}

TEST(Collectives, LanesMeetAcrossTheArmsOfABranch) {
  const Outcome outcome = run_everywhere({R"(
    setp.lt.u32 %p0, %t, 16; @%p0 bra LOW;
    add.u32 %r3, %t, 100; shfl.sync.bfly.b32 %r2, %r3, 16, 31, -1; bra END;
    LOW: add.u32 %r4, %t, 200; shfl.sync.bfly.b32 %r2, %r4, 16, 31, -1;
    END: st.u32 [%mine], %r2;)"});
  EXPECT_EQ(outcome.words(0, 32),
            tabulate(32, [](auto t) { return (t ^ 16) + (t < 16 ? 100 : 200); }));
  EXPECT_EQ(outcome.lines[4].warps, 1);
}

TEST(Collectives, MembersThatNeverArriveAreNamed) {
  const std::string half = "setp.lt.u32 %p0, %t, 16;\n@%p0 shfl.sync.idx.b32 %r2, %t, 0, 31, -1;\n";
  EXPECT_THAT(
      run_everywhere({half + "bar.sync 0;"}).message(),
      AllOf(StartsWith("kernel.cu:1: error: deadlock"), HasSubstr("wait here for lanes 16-31")));
  const Outcome exiting = run_everywhere({half + "st.u32 [%mine], %r2;"});
  EXPECT_EQ(exiting.message(), "");
  EXPECT_THAT(to_string(exiting.result.warnings.at(0)),
              AllOf(StartsWith("kernel.cu:1:"), HasSubstr("names lanes 16-31, which exited")));
}

TEST(Collectives, AGuardThatReturnsEarlyIsNoCauseForAWarning) {
  const Outcome outcome =
      run_everywhere({"setp.ge.u32 %p0, %t, 20; @%p0 bra END; vote.sync.ballot.b32 %r2, !%p0, -1; "
                      "st.u32 [%mine], %r2; END: ret;"});
  EXPECT_EQ(outcome.memory[0], 0xFFFFF);
  EXPECT_TRUE(outcome.result.warnings.empty());
}

TEST(Waiting, ALockTakenInsideAWarp) {
  const Outcome outcome = run_everywhere({R"(
    TRY: atom.cas.b32 %r2, [%out], 0, 1; setp.ne.u32 %p0, %r2, 0; @%p0 bra TRY;
    membar.gl; ld.volatile.u32 %r3, [%out+4]; add.u32 %r3, %r3, 1; st.volatile.u32 [%out+4], %r3; membar.gl;
    atom.exch.b32 %r2, [%out], 0;)",
                                          {96},
                                          {5}},
                                         false);
  EXPECT_EQ(outcome.words(0, 2), (std::vector<std::uint32_t>{0, 480}));
}

TEST(Waiting, EachThreadWaitsForTheNextAcrossWarpsAndBlocks) {
  const Outcome outcome = run_everywhere({R"(
    setp.eq.u32 %p0, %g, 383; @%p0 bra GO;
    WAIT: ld.acquire.gpu.u32 %r2, [%mine+4]; setp.eq.u32 %p1, %r2, 0; @%p1 bra WAIT;
    GO: add.u32 %r2, %r2, 1; st.release.gpu.u32 [%mine], %r2;)",
                                          {64},
                                          {6}},
                                         false);
  EXPECT_EQ(outcome.words(0, 384), tabulate(384, [](auto g) { return 384 - g; }));
}

TEST(Waiting, ASpinOnAPlainLoadEnds) {
  const Outcome outcome = run_once({R"(
    setp.eq.u32 %p0, %t, 0; @%p0 bra SET;
    WAIT: ld.u32 %r2, [%out]; setp.eq.u32 %p1, %r2, 0; @%p1 bra WAIT;
    SET: st.u32 [%mine], 1;)"});
  EXPECT_THAT(outcome.words(0, 32), Each(1));
}

const char* const kGridBarrier = R"(
  setp.ne.u32 %p0, %t, 0; @%p0 bra SYNC;
  red.add.u32 [%out], 1; mov.u32 %r3, %nctaid.x;
  WAIT: ld.volatile.u32 %r2, [%out]; setp.lt.u32 %p1, %r2, %r3; @%p1 bra WAIT;
  SYNC: bar.sync 0; ld.volatile.u32 %r2, [%out]; st.u32 [%mine+4], %r2;)";

TEST(Waiting, ResidentBlocksMeet) {
  EXPECT_THAT(run_everywhere({kGridBarrier, {40}, {50}}, false).words(1, 2000), Each(50));
}

TEST(Waiting, MoreBlocksThanFitDeadlock) {
  Scenario scenario{kGridBarrier, {40}, {50}};
  scenario.limits.resident_blocks = 8;
  EXPECT_THAT(run_once(scenario, {}, 2).message(), AllOf(StartsWith("kernel.cu:3: error: deadlock"),
                                                         HasSubstr("than the GPU holds at once")));
}

TEST(Waiting, ALockThatIsNeverReleasedDeadlocks) {
  const Outcome outcome = run_once(
      {"\nTRY: atom.cas.b32 %r2, [%out], 0, 1; setp.ne.u32 %p0, %r2, 0; @%p0 bra TRY;", {64}, {2}},
      {}, 2);
  EXPECT_THAT(outcome.message(), AllOf(StartsWith("kernel.cu:1: error: deadlock"),
                                       HasSubstr("every lock is released")));
}

TEST(Waiting, ALoopOfAtomicsThatMakesProgressStaysTogether) {
  const Outcome outcome = run_everywhere({R"(
    LOOP: atom.add.u32 %r2, [%mine], 1; setp.lt.u32 %p0, %r2, %t; @%p0 bra LOOP;
    st.u32 [%mine+128], %r2;)"});
  EXPECT_EQ(outcome.lines[2].warps, 1);
}

TEST(IndependentBlocks, DoNotPollGlobalMemory) {
  const auto are_independent = [](const std::string& load) {
    const std::string text = R"(.version 9.0
      .target sm_90
      .address_size 64
      .global .u32 flag;
      .entry test() { .reg .b32 %r; )" +
                             load + ".global.u32 %r, [flag]; ret; }";
    DeviceMemory memory;
    Program program(std::make_shared<ptx::Module>(ptx::parse(text, "test.ptx")), memory);
    return blocks_are_independent(program.kernel("test"), {});
  };
  EXPECT_TRUE(are_independent("ld"));
  for (const char* load : {"ld.volatile", "ld.relaxed.gpu", "ld.acquire.gpu", "ld.cv"})
    EXPECT_FALSE(are_independent(load)) << load;
}

}  // namespace
}  // namespace lanewise::engine
