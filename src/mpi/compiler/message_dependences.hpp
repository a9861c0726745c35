// What MPI calls read and write, and which sends a receive is likely to get its contents from.
// That last is a guess, which every run checks: a send that was missed is named by the runtime, and
// the predictor is compiled again with it.
#pragma once

#include "mpi/compiler/memory_dependences.hpp"

namespace lanewise::mpi::compiler {

void add_message_dependences(Dependences& graph, MemoryDependences& memory,
                             const PointsTo& points_to, const Control& control);

}  // namespace lanewise::mpi::compiler
