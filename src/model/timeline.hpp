// How long a warp takes when it has an SM to itself.
//
// A warp issues in order, and ptxas has written into each instruction how long to pause and which
// earlier ones to wait for. These control codes show the distance from a load to its use, and how
// many loads are in flight together.
#pragma once

#include <vector>

#include "model/demand.hpp"

namespace lanewise::model {

// For each machine instruction, the mean cycles that it waits to be issued and then pauses.
std::vector<double> issue_intervals(const Subject& subject,
                                    const std::vector<InstructionDemand>& demands);

}  // namespace lanewise::model
