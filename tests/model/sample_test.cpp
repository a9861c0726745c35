#include <numeric>

#include "model/priced_kernels.hpp"
#include "profile/launch_tracer.hpp"
#include "ptx/extract.hpp"

namespace lanewise::model {
namespace {

using Sample = PricedKernels;
using profile::Output;

TEST_F(Sample, FindsReuseWithinABlock) {
  const profile::LaunchSample sample = run("two_sweeps", 1, 64, 800).samples.at(0);
  std::uint64_t first_touches = 0;
  profile::Histogram distances(16);
  for (const profile::SiteSample& site : sample.sites) {
    first_touches += site.first_touches;
    for (std::size_t i = 0; i < site.distances.size(); ++i) distances.at(i) += site.distances[i];
  }
  EXPECT_EQ(first_touches, 100 + 8);  // the sectors read, and those written
  EXPECT_EQ(distances[7], 100);       // each comes again after the 99 others
  EXPECT_EQ(std::accumulate(distances.begin(), distances.end(), std::uint64_t{0}), 100);
}

TEST_F(Sample, FindsReuseBetweenBlocks) {
  const profile::LaunchSample sample = run("overlap", 1000, 64, 0).samples.at(0);
  std::uint64_t cold = 0;
  for (const profile::SiteSample& site : sample.sites) cold += site.cold;
  EXPECT_EQ(cold, 16 * sample.traced_blocks);  // half of what is read, and all that is written
  EXPECT_EQ(sample.reuse_in_blocks, (profile::Histogram{0, 8 * sample.traced_blocks}));
}

TEST_F(Sample, SurvivesItsJsonAndRefusesAnotherModule) {
  const profile::LaunchSample sample = run("two_sweeps", 100, 64, 800).samples.at(0);
  const Json json = Json::parse(to_json(sample).dump());
  EXPECT_EQ(profile::launch_sample_from(json, *module), sample);
  EXPECT_THROW(profile::launch_sample_from(json, {}), JsonError);
}

TEST_F(Sample, TracingChangesNoCount) {
  const struct {
    std::byte* out;
    std::byte* in;
    int n;
  } arguments{out, in, 777};
  engine::Counters plain;
  engine::run(program.kernel("two_sweeps"), {.grid = {20},
                                             .block = {96},
                                             .parameters = std::as_bytes(std::span(&arguments, 1)),
                                             .counters = &plain});
  EXPECT_EQ(run("two_sweeps", 20, 96, 777, Output::needed).functions, plain.functions());
}

TEST_F(Sample, CountsTheWorkOfABlockThatEndsInABarrier) {
  const auto code = std::make_shared<const ptx::Module>(
      ptx::parse(".version 8.0\n.target sm_80\n.address_size 64\n"
                 ".entry k() { .reg .pred %p; setp.eq.u32 %p, 1, 0; @%p bra END;\n"
                 "bar.sync 0;\nEND: ret; }",
                 "k.ptx"));
  engine::Program loaded(code, memory);
  const profile::LaunchSample sample =
      profile::measure(loaded.kernel("k"), {.grid = {3}, .block = {64}}, Output::needed)
          .kernel.samples.at(0);
  EXPECT_EQ(sample.shape.warp_instructions, 3 * 2 * 4);
  EXPECT_EQ(sample.largest_block, 2 * 4);
  EXPECT_EQ(sample.blocks.at(0).longest_warp, 4);
}

TEST_F(Sample, SomeBlocksStandForAllOnlyIfNothingReadsThem) {
  const profile::KernelProfile some = run("slow_last_blocks", 20000, 64, 64);
  EXPECT_LT(some.samples.at(0).blocks_run, 3000);
  const profile::KernelProfile all = run("slow_last_blocks", 20000, 64, 64, Output::needed);
  EXPECT_EQ(all.samples.at(0).blocks_run, 20000);
  EXPECT_THAT(price(some).machine_instructions, Within(0.01, price(all).machine_instructions));
  EXPECT_THAT(price(some).notes, testing::Contains(testing::HasSubstr("sampled")));
  EXPECT_TRUE(price(all).notes.empty());
  // Its blocks read what the others' atomics leave.
  EXPECT_EQ(run("tickets", 20000, 32, 0).samples.at(0).blocks_run, 20000);
}

TEST(SpreadBlocks, AreDistinctAndCoverEveryColumn) {
  std::vector<std::uint64_t> all = profile::spread_blocks(37, 100);
  std::ranges::sort(all);
  ASSERT_EQ(all.size(), 37);
  EXPECT_EQ(std::ranges::adjacent_find(all), all.end());
  std::array<int, 16> columns{};
  for (const std::uint64_t block : profile::spread_blocks(16 * 4096, 320)) ++columns[block % 16];
  EXPECT_THAT(columns, testing::Each(testing::AllOf(testing::Ge(10), testing::Le(30))));
}

TEST(Extract, KeepsWhatAKernelReachesThroughCallsAndInitialValues) {
  const ptx::Module module = ptx::parse(R"(.version 8.0
    .target sm_80
    .address_size 64
    .global .u32 unused;
    .func other() { ret; }
    .func pointed() { ret; }
    .global .u64 table[1] = {pointed};
    .func called() { .reg .u64 %a; mov.u64 %a, table; ret; }
    .entry first() { call other; ret; }
    .entry second() { call called; ret; })",
                                        "a.ptx");
  const ptx::Module part = ptx::extract(module, *find_function(module, "second"));
  using testing::Field;
  EXPECT_THAT(part.functions, testing::ElementsAre(Field(&ptx::Function::name, "pointed"),
                                                   Field(&ptx::Function::name, "called"),
                                                   Field(&ptx::Function::name, "second")));
  ASSERT_EQ(part.variables.size(), 1);
  EXPECT_EQ(part.variables[0].relocations.at(0).target.id, 0);
  EXPECT_EQ(part.functions[2].blocks[0].instructions[0].operands[1].id, 1);
}

}  // namespace
}  // namespace lanewise::model
