// Lengauer and Tarjan's algorithm with path compression, O(edges * log nodes). Inside it, a node
// goes by its preorder number.
#include "graph/dominators.hpp"

#include <algorithm>
#include <numeric>

#include "graph/depth_first.hpp"

namespace lanewise::graph {
namespace {

// The part of the depth-first tree that has been processed, with its semidominators.
class Forest {
 public:
  explicit Forest(std::size_t size) : semi(size), ancestor_(size, kNoNode), best_(size) {
    std::iota(semi.begin(), semi.end(), 0);
    std::iota(best_.begin(), best_.end(), 0);
  }

  void link(Node parent, Node child) { ancestor_[child] = parent; }

  // The node with the least semidominator on the way up from `node`, the root left out.
  Node least_above(Node node) {
    if (ancestor_[node] == kNoNode) return node;
    for (Node at = node; ancestor_[ancestor_[at]] != kNoNode; at = ancestor_[at]) {
      path_.push_back(at);
    }
    for (; !path_.empty(); path_.pop_back()) {
      const Node at = path_.back();
      const Node above = ancestor_[at];
      if (semi[best_[above]] < semi[best_[at]]) best_[at] = best_[above];
      ancestor_[at] = ancestor_[above];
    }
    return best_[node];
  }

  std::vector<Node> semi;

 private:
  std::vector<Node> ancestor_;
  std::vector<Node> best_;
  std::vector<Node> path_;
};

std::vector<Node> dominators_from(const Graph& graph, Node root) {
  if (graph.empty()) return {};
  const DepthFirstTree tree = depth_first(graph, root);
  const Graph predecessors = reversed(graph);
  const Node count = tree.preorder.size();
  Forest forest(count);
  std::vector<Node> dominator(count);
  std::vector<Node> first_waiting(count, kNoNode);  // lists of the nodes with one semidominator
  std::vector<Node> next_waiting(count, kNoNode);

  for (Node at = count - 1; at > 0; --at) {
    for (const Node from : predecessors[tree.preorder[at]]) {
      if (!tree.reaches(from)) continue;
      const Node least = forest.least_above(tree.number[from]);
      forest.semi[at] = std::min(forest.semi[at], forest.semi[least]);
    }
    next_waiting[at] = first_waiting[forest.semi[at]];
    first_waiting[forest.semi[at]] = at;
    const Node parent = tree.number[tree.parent[tree.preorder[at]]];
    forest.link(parent, at);
    for (Node node = first_waiting[parent]; node != kNoNode; node = next_waiting[node]) {
      const Node least = forest.least_above(node);
      dominator[node] = forest.semi[least] < forest.semi[node] ? least : parent;
    }
    first_waiting[parent] = kNoNode;
  }

  std::vector<Node> result(graph.size(), kNoNode);
  for (Node at = 1; at < count; ++at) {
    if (dominator[at] != forest.semi[at]) dominator[at] = dominator[dominator[at]];
    result[tree.preorder[at]] = tree.preorder[dominator[at]];
  }
  return result;
}

}  // namespace

std::vector<Node> immediate_dominators(const Graph& graph) { return dominators_from(graph, 0); }

std::vector<Node> immediate_post_dominators(const Graph& graph, std::span<const Node> exits) {
  Graph backwards = reversed(graph);
  const Node end = backwards.size();
  backwards.emplace_back(exits.begin(), exits.end());
  std::vector<Node> result = dominators_from(backwards, end);
  result.pop_back();
  std::ranges::replace(result, end, kNoNode);
  return result;
}

}  // namespace lanewise::graph
