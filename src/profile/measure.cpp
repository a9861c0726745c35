#include "profile/measure.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "profile/launch_tracer.hpp"

namespace lanewise::profile {
namespace {

using Blocks = std::vector<std::uint64_t>;

// The first blocks show how many more fit in the budget, which is a fraction of a second's work.
constexpr std::uint64_t kPilotBlocks = 8;
constexpr std::uint64_t kMostBlocks = 2048;
constexpr double kWarpInstructionBudget = 2e7;
constexpr std::uint64_t kSmallestSampledGrid = 64;

// Runs a launch's blocks a few at a time, none of them twice.
class PartialRun {
 public:
  PartialRun(const engine::Kernel& kernel, const engine::Launch& launch)
      : kernel_(kernel), launch_(launch) {}

  // Returns how many of the blocks were new.
  std::uint64_t run(Blocks blocks, engine::Counters* counters) {
    std::ranges::sort(blocks);
    std::erase_if(blocks,
                  [&](std::uint64_t block) { return std::ranges::binary_search(done_, block); });
    if (blocks.empty() || result_.fault) return 0;
    launch_.only_blocks = blocks;
    launch_.counters = counters;
    engine::LaunchResult result = engine::run(kernel_, launch_);
    result_.fault = std::move(result.fault);
    result_.warnings.insert(result_.warnings.end(), result.warnings.begin(), result.warnings.end());
    done_.insert(done_.end(), blocks.begin(), blocks.end());
    std::ranges::sort(done_);
    return blocks.size();
  }

  std::uint64_t blocks_run() const { return done_.size(); }
  engine::LaunchResult& result() { return result_; }

 private:
  const engine::Kernel& kernel_;
  engine::Launch launch_;
  Blocks done_;
  engine::LaunchResult result_;
};

// The grid's first and last blocks often have work of their own, so each stands only for itself.
TracedLaunch run_some_blocks(const engine::Kernel& kernel, const engine::Launch& launch,
                             const LaunchTracer& tracer) {
  const std::uint64_t blocks = launch.grid.count();
  PartialRun partial(kernel, launch);
  const std::uint64_t ends = partial.run({0, blocks - 1}, launch.counters);
  engine::Counters counters;
  std::uint64_t counted = partial.run(spread_blocks(blocks, kPilotBlocks), &counters);
  const double affordable = kWarpInstructionBudget * counted / (counters.warp_instructions() + 1);
  std::uint64_t wanted = std::min<double>(affordable, kMostBlocks);
  if (2 * wanted >= blocks) wanted = blocks;
  counted += partial.run(spread_blocks(blocks, wanted), &counters);
  partial.run(tracer.neighbours(), nullptr);

  if (counted != 0) {
    const double scale = partial.result().fault ? 1 : static_cast<double>(blocks - ends) / counted;
    std::vector<std::uint64_t> tallies(counters.tallies().begin(), counters.tallies().end());
    for (std::uint64_t& tally : tallies) tally = std::llround(tally * scale);
    launch.counters->add(kernel.code, tallies);
  }
  if (partial.result().fault) return {std::move(partial.result())};
  LaunchSample sample = tracer.sample();
  sample.blocks_run = ends + counted;
  return {std::move(partial.result()), std::move(sample)};
}

}  // namespace

TracedLaunch run_traced(const engine::Kernel& kernel, engine::Launch launch, Output output) {
  if (engine::check_shape(kernel, launch)) return {engine::run(kernel, launch)};  // which throws
  LaunchTracer tracer(kernel, launch);
  launch.listeners.push_back(&tracer);
  const std::uint64_t before = launch.counters->warp_instructions();
  const bool samples = output == Output::unread && launch.grid.count() >= kSmallestSampledGrid &&
                       blocks_are_independent(kernel, launch);
  TracedLaunch traced =
      samples ? run_some_blocks(kernel, launch, tracer) : TracedLaunch{engine::run(kernel, launch)};
  if (!samples && !traced.result.fault) traced.sample = tracer.sample();
  if (traced.sample)
    traced.sample->shape.warp_instructions = launch.counters->warp_instructions() - before;
  return traced;
}

Measurement measure(const engine::Kernel& kernel, engine::Launch launch, Output output) {
  engine::Counters counters;
  launch.counters = &counters;
  const auto start = std::chrono::steady_clock::now();
  TracedLaunch traced = run_traced(kernel, launch, output);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  KernelProfile profile{.name = kernel.definition().name,
                        .totals = {1, traced.result.fault ? 1U : 0U, elapsed.count()},
                        .shapes = {shape_of(launch)},
                        .functions = counters.functions()};
  profile.shapes[0].warp_instructions = counters.warp_instructions();
  if (traced.sample) profile.samples.push_back(std::move(*traced.sample));
  return {std::move(traced.result), std::move(profile)};
}

}  // namespace lanewise::profile
