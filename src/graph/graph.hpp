// A control-flow graph as lists of successors. Node 0 is the entry; nodes may be unreachable.
// No algorithm in this folder recurses, so a graph may be as deep as it is large.
#pragma once

#include <cstdint>
#include <vector>

namespace lanewise::graph {

using Node = std::uint32_t;
using Graph = std::vector<std::vector<Node>>;
inline constexpr Node kNoNode = ~Node{0};

// The nodes that the entry reaches, each before its successors unless the edge closes a cycle.
// The search visits successors in the order listed.
std::vector<Node> reverse_postorder(const Graph& graph);

// The graph with its edges turned round: each node's predecessors.
Graph reversed(const Graph& graph);

}  // namespace lanewise::graph
