// What following a few thread blocks of a launch showed: how they reuse memory, and how uneven they
// are. It is bounded in size and holds nothing of any GPU, so it can be priced for all of them.
#pragma once

#include <cstdint>
#include <vector>

#include "profile/shapes.hpp"
#include "ptx/place.hpp"
#include "support/json.hpp"

namespace lanewise::profile {

// Entry i counts the values v with bit_width(v) == i. Zeros at the end are left out.
using Histogram = std::vector<std::uint64_t>;

// One instruction's accesses to global or constant memory, or its atomics in shared memory. The
// model uses these as ratios, and takes the totals from the exact counts.
struct SiteSample {
  ptx::Place place;
  std::uint32_t region = ptx::kNone;  // into LaunchSample::region_bytes: the one first accessed

  std::uint64_t requests = 0;
  std::uint64_t sectors = 0;
  std::uint64_t lines = 0;  // of 128 bytes, summed over the requests
  // Summed over the requests: the passes over the banks of a load or store, the distinct addresses
  // of a constant load, or the most lanes of an atomic that share an address.
  std::uint64_t replays = 0;

  std::uint64_t first_touches = 0;  // sectors that were new to their block
  std::uint64_t common = 0;         // of those, the ones that most blocks of the grid touch
  std::uint64_t cold = 0;           // of those, the ones that no earlier neighbour touched
  Histogram distances;              // of the other sectors: the distinct ones used in between

  bool operator==(const SiteSample&) const = default;
};

// One thread block's work.
struct BlockSample {
  std::uint64_t index = 0;
  std::uint64_t warp_instructions = 0;
  std::uint64_t longest_warp = 0;  // its instructions
  // For each of LaunchSample::basic_blocks, the most executions by one thread of a warp, summed
  // over the warps (Liang et al., TCAD 2016).
  std::vector<std::uint64_t> vector;

  bool operator==(const BlockSample&) const = default;
};

struct LaunchSample {
  LaunchShape shape;
  std::uint64_t blocks_run = 0;  // if below the shape's, the launch's counts were scaled up

  std::vector<SiteSample> sites;            // in the order of the code
  std::vector<std::uint64_t> region_bytes;  // of the allocations and variables that they access
  // Of the first touches that are not cold: how many blocks earlier the sector was last touched.
  Histogram reuse_in_blocks;
  std::uint64_t traced_blocks = 0;   // those that the sites' figures are summed over
  std::uint64_t constant_bytes = 0;  // the most that one block read through an index

  double hot_atomic_share =
      0;  // of the atomic requests, those to the busiest sector that blocks share

  std::uint64_t largest_block = 0;  // its warp instructions, among all that ran
  std::uint64_t longest_warp = 0;  // its instructions, among those followed, the first and last too
  std::vector<std::pair<ptx::FunctionId, ptx::BlockId>> basic_blocks;
  std::vector<BlockSample> blocks;  // spread evenly over the grid, in order

  bool operator==(const LaunchSample&) const = default;
};

void count_in(Histogram& histogram, std::uint64_t value, std::uint64_t times = 1);

Json to_json(const LaunchSample& sample);

// Throws JsonError if the sample does not fit the module.
LaunchSample launch_sample_from(const Json& json, const ptx::Module& module);

}  // namespace lanewise::profile
