// Follows one thread block, and sums up its work and its use of memory.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "engine/events.hpp"
#include "profile/launch_sample.hpp"

namespace lanewise::profile {

struct BlockTrace {
  // A sector that the block read or wrote, and the site that did so first.
  struct Touch {
    std::uint64_t key = 0;  // twice the sector's number, and 1 more for a write
    std::uint32_t site = 0;
  };

  bool is_whole = false;  // the block ran to its end
  std::uint64_t warp_instructions = 0;
  std::uint64_t longest_warp = 0;
  std::map<std::pair<ptx::FunctionId, ptx::BlockId>, std::uint64_t> vector;

  std::vector<SiteSample> sites;                   // without what only other blocks can tell
  std::vector<std::uint64_t> site_addresses;       // the first of each; 0 for shared memory
  std::vector<Touch> touches;                      // ordered by key
  std::map<std::uint64_t, std::uint64_t> atomics;  // requests by sector
  std::uint64_t constant_bytes = 0;
};

enum class TraceDepth : std::uint8_t {
  work,     // instructions and basic blocks
  sectors,  // and the sectors touched
  reuse,    // and the distances between their uses
};

// Fills in `result`, which must outlive it. Each warp's first accesses alone are followed.
std::unique_ptr<engine::BlockListener> follow_block(BlockTrace& result, unsigned warps,
                                                    TraceDepth depth);

}  // namespace lanewise::profile
