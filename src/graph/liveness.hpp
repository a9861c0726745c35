// Liveness over any graph: a variable is live where some path leads to a read of it before any
// write.
#pragma once

#include <cstdint>

#include "graph/ssa.hpp"
#include "support/function_ref.hpp"

namespace lanewise::graph {

// Visits each node at whose start a variable is live, once, and the variables in rising order. The
// work is that of the visits, so a caller that keeps less than all pairs needs no room for them.
void for_each_live_in(const Graph& predecessors, const Mentions& mentions,
                      FunctionRef<void(std::uint32_t variable, Node node)> visit);

}  // namespace lanewise::graph
