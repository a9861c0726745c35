// Where a kernel's accesses to global memory are served: L1, L2 or DRAM.
//
// A launch's sample says how far apart the uses of a sector are, within a block and between blocks.
// A cache holds a sector if the distinct data used in between, by all the blocks that share the
// cache at the time, fits in it.
#pragma once

#include <map>

#include "model/device.hpp"
#include "model/flow.hpp"

namespace lanewise::model {

inline constexpr double kSectorBytes = 32;

// Launches that are priced alike.
struct Residency {
  double blocks = 0;         // in a launch
  double share = 0;          // one block's share of the kernel's counts
  double blocks_per_sm = 0;  // that run together
  double l1_bytes = 0;       // what shared memory leaves
  bool warm = false;
};

// What one PTX instruction of one block moves.
struct SiteTraffic {
  double requests = 0;
  double passes = 1;  // through L1, for each request
  double lines = 1;   // for each request
  double l2_sectors = 0;
  double dram_sectors = 0;
  double hot_atomics = 0;  // requests to the launch's busiest sector
};

// The share of reuses that miss, when `used` bytes come between them. Real caches are not exactly
// least-recently-used, and blocks drift apart, so the edge is soft.
double miss_rate(double used, double capacity);

// `sample` may be null; then nothing is taken to be reused. With `coalesced`, each request moves no
// more than its lanes' data would need side by side.
std::map<ptx::Place, SiteTraffic> global_traffic(const Device& device, const ptx::Module& module,
                                                 const profile::KernelProfile& kernel,
                                                 const profile::LaunchSample* sample,
                                                 const Residency& residency, bool coalesced);

// Null if the sample did not see the instruction.
const profile::SiteSample* find_site(const profile::LaunchSample* sample,
                                     std::optional<ptx::Place> place);

}  // namespace lanewise::model
