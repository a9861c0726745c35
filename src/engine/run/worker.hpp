// One host thread's share of a launch.
#pragma once

#include "engine/run/grid.hpp"

namespace lanewise::engine {

// Runs blocks until there are no more or one faults, and adds its counts to the grid's.
//
// It runs one block at a time, unless blocks wait for each other. Then it starts more and takes
// turns among them, as a GPU keeps many resident.
void run_blocks(Grid& grid);

}  // namespace lanewise::engine
