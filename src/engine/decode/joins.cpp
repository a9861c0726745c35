#include "engine/decode/joins.hpp"

#include <algorithm>

#include "graph/cycles.hpp"
#include "graph/dominators.hpp"
#include "graph/reachable.hpp"

namespace lanewise::engine {
namespace {

using graph::CycleId;
using graph::kNoCycle;
using graph::kNoNode;
using graph::Node;

constexpr std::size_t kMostJoins = 64;              // the innermost; only absurd nests have more
constexpr std::uint32_t kBareExitInstructions = 2;  // storing a result, and returning

// The function's top level and the inside of each cycle, as separate acyclic parts of one graph.
// Beside the segments it has two nodes for each cycle: one that stands for it in its parent, and
// one that ends an iteration.
class Regions {
 public:
  explicit Regions(const graph::Graph& flow)
      : nest_(graph::find_cycles(flow)), segments_(flow.size()) {
    edges.resize(segments_ + 2 * nest_.cycles.size());
    for (const Node from : graph::reverse_postorder(flow)) {
      for (const Node to : flow[from]) add_edge(from, to);
    }
  }

  CycleId cycle_around(Node node) const {
    return node < segments_ ? nest_.innermost[node] : nest_.cycles[cycle_of(node)].parent;
  }
  Node whole(CycleId cycle) const { return segments_ + 2 * cycle; }
  SegmentId segment_of(Node node) const {
    return node < segments_ ? node : nest_.cycles[cycle_of(node)].header;
  }

  bool is_irreducible(Node node) const {
    return node >= segments_ && node == whole(cycle_of(node)) &&
           !nest_.cycles[cycle_of(node)].reducible;
  }

  std::vector<Node> iteration_ends() const {
    std::vector<Node> ends;
    for (Node end = segments_ + 1; end < edges.size(); end += 2) ends.push_back(end);
    return ends;
  }

  graph::Graph edges;

 private:
  CycleId cycle_of(Node node) const { return (node - segments_) / 2; }

  void add_edge(Node from, Node to) {
    while (cycle_around(from) != kNoCycle && !nest_.contains(cycle_around(from), to))
      from = whole(cycle_around(from));
    const CycleId region = cycle_around(from);
    if (region != kNoCycle && nest_.cycles[region].header == to)
      return edges[from].push_back(whole(region) + 1);
    while (cycle_around(to) != region) to = whole(cycle_around(to));
    edges[from].push_back(to);
  }

  graph::CycleNest nest_;
  Node segments_;
};

// Keeps, of each top-level node's successors, those that look least like an early return.
graph::Graph without_early_returns(const MicroFunction& function, const Regions& regions,
                                   const std::vector<bool>& returns) {
  enum Rank : std::uint8_t { kBareReturn, kStraightToReturn, kGoesOn };
  const graph::Graph predecessors = graph::reversed(regions.edges);
  const auto rank = [&](Node node) {
    if (node >= function.segments.size()) return kGoesOn;
    const CountLayout::Run& run = function.segments[node].run;
    if (returns[node] && run.end <= run.first + kBareExitInstructions) return kBareReturn;
    while (node < function.segments.size() && predecessors[node].size() == 1) {
      if (returns[node]) return kStraightToReturn;
      if (regions.edges[node].size() != 1) break;
      node = regions.edges[node][0];
      if (returns[node]) return kStraightToReturn;
    }
    return kGoesOn;
  };
  graph::Graph pruned = regions.edges;
  for (Node node = 0; node < pruned.size(); ++node) {
    if (pruned[node].size() < 2 || regions.cycle_around(node) != kNoCycle) continue;
    Rank best = kBareReturn;
    for (const Node successor : pruned[node]) best = std::max(best, rank(successor));
    std::erase_if(pruned[node], [&](Node successor) { return rank(successor) < best; });
  }
  return pruned;
}

// Drops the edges into paths that can only end in a trap or run for ever.
void remove_dead_ends(graph::Graph& edges, const std::vector<Node>& ends) {
  const auto reach_an_end =
      graph::reachable(graph::reversed(edges), ends, [](Node) { return true; });
  for (std::vector<Node>& successors : edges)
    std::erase_if(successors, [&](Node successor) { return !reach_an_end.contains(successor); });
}

}  // namespace

std::vector<std::vector<SegmentId>> find_joins(const MicroFunction& function, bool is_kernel) {
  Regions regions(function.graph());
  std::vector<Node> ends = regions.iteration_ends();
  std::vector<bool> returns(regions.edges.size());
  for (SegmentId id = 0; id < function.segments.size(); ++id) {
    returns[id] = function.segments[id].exit == (is_kernel ? Exit::finish : Exit::leave);
    if (returns[id]) ends.push_back(id);
  }
  remove_dead_ends(regions.edges, ends);
  const graph::Graph pruned = without_early_returns(function, regions, returns);
  const std::vector<Node> late = graph::immediate_post_dominators(regions.edges, ends);
  const std::vector<Node> early = graph::immediate_post_dominators(pruned, ends);

  std::vector<std::vector<SegmentId>> joins(function.segments.size());
  for (SegmentId id = 0; id < function.segments.size(); ++id) {
    if (function.segments[id].successors.size() < 2) continue;
    const auto add = [&](Node node, const graph::Graph& edges,
                         const std::vector<Node>& post_dominators) {
      // Lanes leave a cycle at different times, even if there is only one way out.
      if (node == id && edges[node].size() < 2) return;
      // Lanes may pass through an irreducible cycle and miss its header.
      for (node = post_dominators[node]; node != kNoNode; node = post_dominators[node]) {
        const SegmentId join = regions.segment_of(node);
        if (std::ranges::find(joins[id], join) == joins[id].end()) joins[id].push_back(join);
        if (!regions.is_irreducible(node) || joins[id].size() >= kMostJoins) break;
      }
    };
    for (Node node = id; joins[id].size() < kMostJoins;
         node = regions.whole(regions.cycle_around(node))) {
      add(node, pruned, early);
      add(node, regions.edges, late);
      if (regions.cycle_around(node) == kNoCycle) break;
    }
    std::ranges::reverse(joins[id]);
  }
  return joins;
}

}  // namespace lanewise::engine
