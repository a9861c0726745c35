#include "profile/launch_tracer.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <unordered_set>

#include "engine/code.hpp"
#include "support/align.hpp"

namespace lanewise::profile {
namespace {

constexpr std::uint64_t kReuseBlocks = 4;
constexpr std::uint64_t kAtomicBlocks = 16;  // enough to find an address that a fifth of them share
// Following a block makes it about twice as slow, so it is done to few of a launch's.
constexpr std::uint64_t kFewestWorkBlocks = 16;
constexpr std::uint64_t kMostWorkBlocks = 128;
constexpr std::uint64_t kBlocksPerWorkBlock = 8;
constexpr std::uint64_t kLargeGrid = 1024;

bool touches(const BlockTrace& trace, std::uint64_t key) {
  return std::ranges::binary_search(trace.touches, key, {}, &BlockTrace::Touch::key);
}

}  // namespace

void add(SiteSample& sum, const SiteSample& more) {
  sum.requests += more.requests;
  sum.sectors += more.sectors;
  sum.lines += more.lines;
  sum.replays += more.replays;
  sum.first_touches += more.first_touches;
  sum.common += more.common;
  sum.cold += more.cold;
  sum.distances.resize(std::max(sum.distances.size(), more.distances.size()));
  for (std::size_t i = 0; i < more.distances.size(); ++i) sum.distances[i] += more.distances[i];
}

std::vector<std::uint64_t> spread_blocks(std::uint64_t blocks, std::uint64_t count) {
  std::vector<std::uint64_t> chosen;
  std::unordered_set<std::uint64_t> taken;
  // Steps of the golden ratio leave no large gap, wherever they stop.
  for (double at = 0.5; chosen.size() < std::min(count, blocks); at += std::numbers::phi - 1) {
    at -= std::floor(at);
    std::uint64_t block = std::min<std::uint64_t>(at * blocks, blocks - 1);
    while (!taken.insert(block).second) block = (block + 1) % blocks;
    chosen.push_back(block);
  }
  return chosen;
}

LaunchTracer::LaunchTracer(const engine::Kernel& kernel, const engine::Launch& launch)
    : kernel_(kernel), shape_(shape_of(launch)) {
  const std::vector<std::uint64_t> spread = spread_blocks(
      shape_.blocks,
      std::clamp(shape_.blocks / kBlocksPerWorkBlock, kFewestWorkBlocks, kMostWorkBlocks));
  const bool has_atomics = std::ranges::any_of(kernel.code->sites, [](const engine::Site& site) {
    return site.access.atomic != nullptr && !site.access.wraps();
  });
  for (std::size_t i = 0; i < spread.size(); ++i) {
    blocks_[spread[i]].is_spread = true;
    if (has_atomics && i < kAtomicBlocks) blocks_[spread[i]].depth = TraceDepth::sectors;
    if (i >= kReuseBlocks) continue;
    blocks_[spread[i]].depth = TraceDepth::reuse;
    for (const std::uint64_t neighbour : earlier_neighbours(spread[i]))
      blocks_[neighbour].depth = std::max(blocks_[neighbour].depth, TraceDepth::sectors);
  }
  // Work that one thread does for all is mostly in one of these.
  if (shape_.blocks == 0) return;
  blocks_.try_emplace(0);
  blocks_.try_emplace(shape_.blocks - 1);
}

// The nearest first. A row's first block has the end of the row before it as its neighbour.
std::vector<std::uint64_t> LaunchTracer::earlier_neighbours(std::uint64_t block) const {
  std::vector<std::uint64_t> found;
  for (const std::uint64_t step : {std::uint64_t{1}, std::uint64_t{shape_.grid.x},
                                   std::uint64_t{shape_.grid.x} * shape_.grid.y}) {
    if (step <= block && (found.empty() || found.back() != block - step))
      found.push_back(block - step);
  }
  return found;
}

std::unique_ptr<engine::BlockListener> LaunchTracer::on_block_start(std::uint64_t block) {
  const auto found = blocks_.find(block);
  if (found == blocks_.end()) return nullptr;
  return follow_block(found->second.trace, divide_up(shape_.block.count(), engine::kWarpSize),
                      found->second.depth);
}

void LaunchTracer::on_block_end(std::uint64_t /*block*/, std::uint64_t warp_instructions) {
  std::uint64_t largest = largest_block_.load(std::memory_order_relaxed);
  while (warp_instructions > largest &&
         !largest_block_.compare_exchange_weak(largest, warp_instructions)) {
  }
}

std::vector<std::uint64_t> LaunchTracer::neighbours() const {
  std::vector<std::uint64_t> found;
  for (const auto& [index, block] : blocks_) {
    if (block.depth == TraceDepth::sectors) found.push_back(index);
  }
  return found;
}

LaunchSample LaunchTracer::sample() const {
  LaunchSample sample{shape_, shape_.blocks};
  add_work(sample);
  add_memory(sample);
  sample.hot_atomic_share = hot_atomic_share();
  sample.largest_block = largest_block_;
  return sample;
}

double LaunchTracer::hot_atomic_share() const {
  std::map<std::uint64_t, std::pair<double, std::size_t>> sectors;  // requests, blocks
  double all = 0;
  for (const auto& [index, block] : blocks_) {
    if (!block.is_spread) continue;
    for (const auto& [sector, requests] : block.trace.atomics) {
      sectors[sector].first += requests;
      ++sectors[sector].second;
      all += requests;
    }
  }
  double most = 0;
  for (const auto& [sector, use] : sectors) {
    if (use.second > 1 || shape_.blocks <= kAtomicBlocks) most = std::max(most, use.first);
  }
  return all > 0 ? most / all : 0;
}

void LaunchTracer::add_work(LaunchSample& sample) const {
  auto& names = sample.basic_blocks;
  for (const auto& [index, block] : blocks_) {
    for (const auto& [name, count] : block.trace.vector) names.push_back(name);
    std::ranges::sort(names);
    names.erase(std::ranges::unique(names).begin(), names.end());
  }
  for (const auto& [index, block] : blocks_) {
    const BlockTrace& trace = block.trace;
    sample.longest_warp = std::max(sample.longest_warp, trace.longest_warp);
    if (!block.is_spread || !trace.is_whole) continue;
    BlockSample work{index, trace.warp_instructions, trace.longest_warp};
    work.vector.resize(names.size());
    for (const auto& [name, count] : trace.vector)
      work.vector[std::ranges::lower_bound(names, name) - names.begin()] = count;
    sample.blocks.push_back(std::move(work));
  }
}

// If so many of the other followed blocks touch a sector, then so do as many of all. In a small
// grid a later block may be a mere neighbour, so there only earlier ones count.
std::optional<std::uint64_t> LaunchTracer::distant_reuse(std::uint64_t block,
                                                         std::uint64_t key) const {
  std::uint64_t others = 0;
  std::uint64_t sharers = 0;
  for (const auto& [index, other] : blocks_) {
    if (index >= block && shape_.blocks < kLargeGrid) break;
    if (index == block || other.depth == TraceDepth::work) continue;
    ++others;
    sharers += touches(other.trace, key);
  }
  if (sharers == 0) return std::nullopt;
  return others / sharers;
}

void LaunchTracer::add_memory(LaunchSample& sample) const {
  std::vector<std::pair<std::uint64_t, const BlockTrace*>> targets;
  for (const auto& [index, block] : blocks_) {
    if (block.depth == TraceDepth::reuse && block.trace.is_whole)
      targets.emplace_back(index, &block.trace);
  }
  sample.traced_blocks = targets.size();
  std::map<ptx::Place, SiteSample> sites;
  std::map<std::uint64_t, std::uint32_t> regions;
  for (const auto& [index, trace] : targets) {
    std::vector<SiteSample*> sums;
    for (std::size_t i = 0; i < trace->sites.size(); ++i) {
      const SiteSample& own = trace->sites[i];
      SiteSample& sum = sites[own.place];
      if (sum.requests == 0) {
        sum = {own.place};
        if (const auto region = kernel_.code->memory->find(trace->site_addresses[i])) {
          const auto [entry, is_new] = regions.try_emplace(region->begin, regions.size());
          if (is_new) sample.region_bytes.push_back(region->size);
          sum.region = entry->second;
        }
      }
      add(sum, own);
      sums.push_back(&sum);
    }
    const std::vector<std::uint64_t> neighbours = earlier_neighbours(index);
    for (const BlockTrace::Touch& touch : trace->touches) {
      const auto last = std::ranges::find_if(neighbours, [&](std::uint64_t neighbour) {
        return touches(blocks_.at(neighbour).trace, touch.key);
      });
      if (last == neighbours.end()) {
        if (const auto distance = distant_reuse(index, touch.key)) {
          count_in(sample.reuse_in_blocks, *distance);
        } else {
          ++sums[touch.site]->cold;
        }
        continue;
      }
      count_in(sample.reuse_in_blocks, index - *last);
      const auto has_it = [&](const auto& other) { return touches(*other.second, touch.key); };
      if (targets.size() > 1 && std::ranges::all_of(targets, has_it)) ++sums[touch.site]->common;
    }
    sample.constant_bytes = std::max(sample.constant_bytes, trace->constant_bytes);
  }
  for (auto& [key, site] : sites) sample.sites.push_back(std::move(site));
}

}  // namespace lanewise::profile
