// The part of a graph that lies beyond some nodes, in time that goes by that part alone.
#pragma once

#include <set>

#include "graph/graph.hpp"

namespace lanewise::graph {

// `from`, and what it leads to through nodes that `admits` accepts. It is asked of `from` too.
template <class Admits>
std::set<Node> reachable(const Graph& graph, std::vector<Node> from, const Admits& admits) {
  std::set<Node> found;
  while (!from.empty()) {
    const Node node = from.back();
    from.pop_back();
    if (found.contains(node) || !admits(node)) continue;
    found.insert(node);
    from.insert(from.end(), graph[node].begin(), graph[node].end());
  }
  return found;
}

}  // namespace lanewise::graph
