// Chooses the thread blocks of a launch to follow, and makes a LaunchSample of them.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "engine/launch.hpp"
#include "profile/block_trace.hpp"

namespace lanewise::profile {

// `count` distinct blocks of a grid, or all that it has. Every prefix is spread evenly over the
// grid, and does not keep step with its rows.
std::vector<std::uint64_t> spread_blocks(std::uint64_t blocks, std::uint64_t count);

// Adds the counts, and leaves the place and the region.
void add(SiteSample& sum, const SiteSample& more);

class LaunchTracer final : public engine::Listener {
 public:
  LaunchTracer(const engine::Kernel& kernel, const engine::Launch& launch);

  std::unique_ptr<engine::BlockListener> on_block_start(std::uint64_t block) override;
  void on_block_end(std::uint64_t block, std::uint64_t warp_instructions) override;

  // The blocks that show where the chosen ones' data comes from, and so should run with them.
  std::vector<std::uint64_t> neighbours() const;

  // Of the blocks that have run.
  LaunchSample sample() const;

 private:
  struct Followed {
    TraceDepth depth = TraceDepth::work;
    bool is_spread = false;  // and not only a neighbour
    BlockTrace trace;
  };

  void add_work(LaunchSample& sample) const;
  void add_memory(LaunchSample& sample) const;
  // The usual number of blocks between two that touch the sector, if distant blocks share it.
  std::optional<std::uint64_t> distant_reuse(std::uint64_t block, std::uint64_t key) const;
  double hot_atomic_share() const;
  std::vector<std::uint64_t> earlier_neighbours(std::uint64_t block) const;

  const engine::Kernel& kernel_;
  LaunchShape shape_;
  std::map<std::uint64_t, Followed> blocks_;
  std::atomic<std::uint64_t> largest_block_ = 0;
};

}  // namespace lanewise::profile
