// The nest of cycles in a graph, irreducible ones included.
//
// The outermost cycles are the strongly connected components. A cycle's header is its first node in
// the depth-first search of reverse_postorder, and its children are the cycles that remain without
// the header. A natural loop is a cycle with one entry.
#pragma once

#include <cstdint>
#include <vector>

#include "graph/graph.hpp"

namespace lanewise::graph {

using CycleId = std::uint32_t;
inline constexpr CycleId kNoCycle = ~CycleId{0};

struct Cycle {
  Node header = 0;
  CycleId parent = kNoCycle;
  std::uint32_t depth = 1;      // 1 for an outermost cycle
  CycleId descendants_end = 0;  // the cycles inside this one are those after it, up to here
  bool reducible = true;        // entered through the header only
};

struct CycleNest {
  std::vector<Cycle> cycles;       // in preorder
  std::vector<CycleId> innermost;  // for each node

  bool contains(CycleId cycle, Node node) const {
    return innermost[node] >= cycle && innermost[node] < cycles[cycle].descendants_end;
  }
};

CycleNest find_cycles(const Graph& graph);

}  // namespace lanewise::graph
