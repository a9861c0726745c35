// Times collectives by playing the standard algorithms through LogGP, round by round, from the
// moments at which the ranks arrive. The choice of algorithm by size follows Thakur, Rabenseifner
// and Gropp, "Optimization of collective communication operations in MPICH" (2005).
#pragma once

#include <span>

#include "mpi/host/network.hpp"

namespace lanewise::mpi {

class CollectiveModel {
 public:
  CollectiveModel(const Machine& machine, Placement placement);

  // Turns each member's time of arrival into its time of leaving.
  void play(const Collective& collective, std::span<const std::uint32_t> members,
            std::vector<double>& times) const;

 private:
  // Measured time over modelled time, where the machine file has a table for such a communicator.
  double correction(const Collective& collective, std::span<const std::uint32_t> members) const;

  const Machine& machine_;
  Placement placement_;
  std::vector<std::vector<double>> ratios_;  // for each table and size
};

}  // namespace lanewise::mpi
