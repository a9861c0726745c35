// From what a thread block asks for to the time of a launch.
//
// A block alone takes, in each stretch between barriers, the longer of its slowest warp's latency
// and its use of the busiest unit. Blocks that share an SM hide each other's latency and add up
// their use. "The longer of" is a soft maximum, since nearly equal limits get in each other's way.
#pragma once

#include <vector>

#include "model/demand.hpp"

namespace lanewise::model {

struct Phase {
  double latency = 0;  // in cycles
  PerResource use{};
};

// The average block of a launch.
struct BlockCost {
  std::vector<Phase> phases;
  PerResource use{};            // of all phases
  std::vector<Phase> heaviest;  // the phases of the block that takes longest
  double chain_cycles = 0;  // what its slowest thread needs for one basic block, diverging or not
  double warps = 0;
  double slots = 0;             // how many fit on an SM
  double unevenness = 0;        // the standard deviation of the blocks' work, over its mean
  double largest = 1;           // the largest block's work, over the mean
  double cold_code_cycles = 0;  // for the first warp to fetch the code
};

BlockCost block_cost(const Subject& subject, const std::vector<InstructionDemand>& demands,
                     const std::vector<double>& intervals, const profile::LaunchSample* sample,
                     double warps, double slots);

struct LaunchTime {
  double cycles = 0;   // without the cost of launching
  PerResource busy{};  // the cycles of each
  double latency = 0;  // what it would take if no unit were ever busy
};

LaunchTime launch_time(const Device& device, const BlockCost& block, double blocks,
                       double clock_mhz);

}  // namespace lanewise::model
