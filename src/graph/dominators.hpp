// Dominators and post-dominators, in near-linear time.
#pragma once

#include <span>
#include <vector>

#include "graph/graph.hpp"

namespace lanewise::graph {

// Each node's immediate dominator; kNoNode for the entry and for unreachable nodes.
std::vector<Node> immediate_dominators(const Graph& graph);

// Each node's immediate post-dominator, counting only paths that end at one of `exits`. It is
// kNoNode where there is no such path, or where the paths share no node after this one.
std::vector<Node> immediate_post_dominators(const Graph& graph, std::span<const Node> exits);

}  // namespace lanewise::graph
