// The depth-first search that the other algorithms of this folder build on.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "graph/graph.hpp"

namespace lanewise::graph {

struct DepthFirstTree {
  std::vector<Node> preorder;
  std::vector<Node> postorder;
  std::vector<std::uint32_t> number;  // a node's place in `preorder`; kNoNode if unreachable
  std::vector<Node> parent;           // kNoNode for the root

  bool reaches(Node node) const { return number[node] != kNoNode; }
};

// Searches from `root`, visiting successors in the order listed. on_edge(from, to, tree, path) is
// called for each reachable edge before it is followed; `path` leads from the root to `from`.
template <typename OnEdge>
DepthFirstTree depth_first(const Graph& graph, Node root, const OnEdge& on_edge) {
  DepthFirstTree tree;
  if (graph.empty()) return tree;
  tree.number.assign(graph.size(), kNoNode);
  tree.parent.assign(graph.size(), kNoNode);
  std::vector<Node> path;
  std::vector<std::uint32_t> edges_done(graph.size());
  const auto enter = [&](Node node) {
    tree.number[node] = tree.preorder.size();
    tree.preorder.push_back(node);
    path.push_back(node);
  };
  enter(root);
  while (!path.empty()) {
    const Node from = path.back();
    if (edges_done[from] == graph[from].size()) {
      tree.postorder.push_back(from);
      path.pop_back();
      continue;
    }
    const Node to = graph[from][edges_done[from]++];
    on_edge(from, to, tree, std::span<const Node>(path));
    if (tree.reaches(to)) continue;
    tree.parent[to] = from;
    enter(to);
  }
  return tree;
}

inline DepthFirstTree depth_first(const Graph& graph, Node root = 0) {
  return depth_first(graph, root, [](auto&&...) {});
}

}  // namespace lanewise::graph
