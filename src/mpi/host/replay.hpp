// Replays a trace through LogGP, so that waiting, imbalance and pipelines show. Events are taken in
// the order of time, because the ranks of a node queue for its bandwidth.
#pragma once

#include "mpi/host/network.hpp"

namespace lanewise::mpi {

// A call's time is waiting until its partners have come, and communication from then on.
struct SiteTime {
  double communication = 0;
  double waiting = 0;
};

struct Timeline {
  std::vector<double> finish;   // when each rank reaches MPI_Finalize
  std::vector<SiteTime> sites;  // totals over ranks
};

// `compute_seconds` holds the time before each event of each rank.
Timeline replay(const Trace& trace, const std::vector<std::vector<float>>& compute_seconds,
                const Machine& machine, Placement placement, std::size_t site_count);

}  // namespace lanewise::mpi
