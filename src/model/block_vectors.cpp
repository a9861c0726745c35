#include "model/block_vectors.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <queue>

namespace lanewise::model {
namespace {

constexpr double kMostScheduledBlocks = 1 << 20;  // beyond them, time grows in proportion

// The cycles of one warp's pass through each of the sample's basic blocks.
std::vector<double> basic_block_costs(const Subject& subject, const profile::LaunchSample& sample) {
  std::vector<double> costs(sample.basic_blocks.size());
  const double issue = 1.0 / subject.device.partitions_per_sm;
  std::size_t last = 0;  // code that ptxas made up belongs with what stands before it
  for (std::size_t b = 0; b < subject.flows.size(); ++b) {
    for (std::size_t i = subject.machine.blocks[b].first; i < subject.machine.blocks[b].end; ++i) {
      const std::optional<ptx::Place>& from = subject.machine.instructions[i].from;
      const auto name = from ? std::pair(from->function, from->block) : std::pair(ptx::kNone, 0U);
      const auto found = std::ranges::lower_bound(sample.basic_blocks, name);
      if (found != sample.basic_blocks.end() && *found == name)
        last = found - sample.basic_blocks.begin();
      costs[last] += subject.flows[b].warps * std::max(subject.operations[i].cycles, issue);
    }
  }
  for (const engine::FunctionCounts& function : subject.kernel.functions) {
    for (std::size_t i = 0; i < costs.size(); ++i) {
      const auto [id, block] = sample.basic_blocks[i];
      if (id == function.function) costs[i] /= std::max<double>(function.blocks[block].warps, 1);
    }
  }
  return costs;
}

}  // namespace

double block_vector_cycles(const Subject& subject, const profile::LaunchSample& sample,
                           double blocks, double slots, bool scheduled) {
  const std::vector<double> costs = basic_block_costs(subject, sample);
  std::vector<double> work;
  work.reserve(sample.blocks.size());
  for (const profile::BlockSample& block : sample.blocks)
    work.push_back(std::inner_product(costs.begin(), costs.end(), block.vector.begin(), 0.0));
  const double sms = subject.device.sm_count;
  if (!scheduled)
    return std::accumulate(work.begin(), work.end(), 0.0) / work.size() * blocks / sms;

  // A slot has its share of an SM. Each block takes the cost of the sampled one in its part of the
  // grid.
  const double dealt = std::min(blocks, kMostScheduledBlocks);
  const double resident = std::min(slots, std::ceil(blocks / sms));
  std::priority_queue<double, std::vector<double>, std::greater<>> free_at(
      std::greater<>(), std::vector<double>(static_cast<std::size_t>(sms * resident)));
  double end = 0;
  for (std::size_t i = 0; i < dealt; ++i) {
    const double finish =
        free_at.top() + resident * work[static_cast<std::size_t>(i * work.size() / dealt)];
    free_at.pop();
    free_at.push(finish);
    end = std::max(end, finish);
  }
  return end * blocks / dealt;
}

}  // namespace lanewise::model
