// Turns counter ticks into seconds. A block takes as long as the slowest of its pipeline, the
// measured throughput of its instructions, a recurrence through memory, and its memory traffic.
#pragma once

#include "mpi/format/program.hpp"
#include "mpi/host/network.hpp"

namespace lanewise::mpi {

struct Computation {
  std::vector<std::vector<float>> seconds;  // before each event of each rank

  // Totals over ranks.
  std::vector<double> block_executions;
  std::vector<double> block_seconds;
  double page_fault_seconds = 0;
};

Computation price_computation(const Program& program, const Trace& trace, const Machine& machine,
                              Placement placement);

// The cost of each counter without memory, for the runtime's rough clock.
std::vector<double> rough_seconds_per_tick(const Program& program, const Machine& machine);

}  // namespace lanewise::mpi
