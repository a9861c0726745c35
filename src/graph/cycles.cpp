// Havlak's algorithm, made near-linear after Ramalingam (TOPLAS 1999): headers are taken from the
// bottom of the depth-first tree up, each cycle is collapsed into its header, and an edge is only
// looked at once the common ancestor of its ends has been reached.
#include "graph/cycles.hpp"

#include <algorithm>
#include <numeric>

#include "graph/depth_first.hpp"

namespace lanewise::graph {
namespace {

struct Edge {
  Node from;
  Node to;
};

class CycleFinder {
 public:
  explicit CycleFinder(const Graph& graph)
      : latches_(graph.size()),
        edges_under_(graph.size()),
        predecessors_(graph.size()),
        collapsed_into_(graph.size()),
        enclosing_header_(graph.size(), kNoNode),
        highest_source_(graph.size(), kNoNode),
        irreducible_(graph.size()) {
    std::iota(collapsed_into_.begin(), collapsed_into_.end(), 0);
    tree_ = depth_first(graph, 0, [this](auto&&... edge) { sort_edge(edge...); });
    for (std::size_t i = tree_.preorder.size(); i-- > 0;) collapse(tree_.preorder[i]);
  }

  CycleNest nest() const {
    std::vector<std::uint32_t> cycles_under(latches_.size());  // a header's own included
    for (std::size_t i = tree_.preorder.size(); i-- > 0;) {
      const Node node = tree_.preorder[i];
      if (!is_header(node)) continue;
      ++cycles_under[node];
      const Node outer = enclosing_header_[node];
      if (outer != kNoNode) cycles_under[outer] += cycles_under[node];
    }
    CycleNest nest;
    nest.innermost.assign(latches_.size(), kNoCycle);
    std::vector<CycleId> next_child(latches_.size());
    CycleId next_outermost = 0;
    for (const Node node : tree_.preorder) {
      const Node outer = enclosing_header_[node];
      const CycleId parent = outer == kNoNode ? kNoCycle : nest.innermost[outer];
      nest.innermost[node] = parent;
      if (!is_header(node)) continue;
      CycleId& next = outer == kNoNode ? next_outermost : next_child[outer];
      const CycleId id = next;
      next += cycles_under[node];
      nest.cycles.resize(next_outermost);
      nest.cycles[id] = {.header = node,
                         .parent = parent,
                         .depth = outer == kNoNode ? 1 : nest.cycles[parent].depth + 1,
                         .descendants_end = next,
                         .reducible = !irreducible_[node]};
      nest.innermost[node] = id;
      next_child[node] = id + 1;
    }
    return nest;
  }

 private:
  bool is_header(Node node) const { return !latches_[node].empty(); }

  void sort_edge(Node from, Node to, const DepthFirstTree& tree, std::span<const Node> path) {
    const auto after = std::ranges::upper_bound(path, tree.number[to], {},
                                                [&](Node node) { return tree.number[node]; });
    const Node ancestor = *std::prev(after);
    if (ancestor == to) {
      latches_[to].push_back(from);
    } else {
      edges_under_[ancestor].push_back({from, to});
      highest_source_[to] = std::min(highest_source_[to], tree.number[ancestor]);
    }
  }

  Node representative(Node node) {
    while (collapsed_into_[node] != node) {
      node = collapsed_into_[node] = collapsed_into_[collapsed_into_[node]];
    }
    return node;
  }

  // Gathers what reaches the latches of `header` without leaving its subtree.
  void collapse(Node header) {
    for (const Edge& edge : edges_under_[header]) {
      predecessors_[representative(edge.to)].push_back(edge.from);
    }
    std::vector<Node> pending = latches_[header];
    while (!pending.empty()) {
      const Node member = representative(pending.back());
      pending.pop_back();
      if (member == header) continue;
      collapsed_into_[member] = enclosing_header_[member] = header;
      if (highest_source_[member] < tree_.number[header]) irreducible_[header] = true;
      highest_source_[header] = std::min(highest_source_[header], highest_source_[member]);
      pending.insert(pending.end(), predecessors_[member].begin(), predecessors_[member].end());
    }
  }

  DepthFirstTree tree_;
  Graph latches_;                               // the sources of a node's back edges
  std::vector<std::vector<Edge>> edges_under_;  // other edges, by their ends' common ancestor
  Graph predecessors_;                          // in the collapsed graph
  std::vector<Node> collapsed_into_;
  std::vector<Node> enclosing_header_;
  // The least preorder number of such an ancestor, over the edges into a node or its cycle.
  std::vector<std::uint32_t> highest_source_;
  std::vector<bool> irreducible_;
};

}  // namespace

CycleNest find_cycles(const Graph& graph) { return CycleFinder(graph).nest(); }

}  // namespace lanewise::graph
