// Finds the loads from shared memory that may depend on another warp's pace.
//
// A GPU's warps advance about together, so a kernel that lacks a barrier between writing shared
// memory and reading a neighbour's word mostly works there. Here a warp runs a long way at a time,
// and would read too early. Before such a load it lets the other warps catch up.
#pragma once

#include <vector>

#include "engine/decode/micro.hpp"

namespace lanewise::engine {

// Sets `may_race` on each segment with a load that a store reaches without passing a barrier.
void mark_shared_races(MicroFunction& function, const std::vector<Site>& sites);

}  // namespace lanewise::engine
