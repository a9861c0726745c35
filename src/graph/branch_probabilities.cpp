#include <algorithm>
#include <utility>

#include "graph/cycles.hpp"
#include "graph/dominators.hpp"
#include "graph/frequencies.hpp"

namespace lanewise::graph {
namespace {

// How often each heuristic is right, from the paper's table.
constexpr double kLoopBranch = 0.88;  // back edges are taken
constexpr double kLoopExit = 0.80;    // other exits from a loop are not
constexpr double kLoopHeader = 0.75;  // a loop that can be skipped is entered
constexpr double kCall = 0.78;        // a call that can be skipped is
constexpr double kStore = 0.55;       // and so is a store
constexpr double kReturn = 0.72;      // a successor that returns is avoided
constexpr double kTrap = 0.9999;      // not in the paper: errors are rare

double combine(double first, double second) {
  const double agree = first * second;
  return agree / (agree + (1 - first) * (1 - second));
}

class Heuristics {
 public:
  Heuristics(const Graph& graph, std::span<const NodeFacts> facts)
      : graph_(graph), facts_(facts), nest_(find_cycles(graph)) {
    std::vector<Node> exits;
    for (Node node = 0; node < graph.size(); ++node) {
      if (graph[node].empty() && !facts_of(node).traps) exits.push_back(node);
    }
    post_dominators_ = immediate_post_dominators(graph, exits);
  }

  double chance_of_first(Node branch) const {
    double chance = facts_of(branch).evidence;
    // A heuristic speaks only where exactly one successor has its property.
    const auto favour = [&](double rate, const auto& holds) {
      const bool first = holds(graph_[branch][0]);
      if (first == holds(graph_[branch][1])) return false;
      chance = combine(chance, first ? rate : 1 - rate);
      return true;
    };
    const auto optional = [&](Node to) { return post_dominators_[branch] != to; };
    const CycleId cycle = nest_.innermost[branch];

    if (favour(1 - kTrap, [&](Node to) { return facts_of(to).traps; })) return chance;
    if (cycle != kNoCycle) {
      // A loop's own test is predicted by the loop alone: `i == n` says nothing against it.
      const double evidence = std::exchange(chance, 0.5);
      const Node header = nest_.cycles[cycle].header;
      const auto repeats = [&](Node to) { return to == header || only_successor(to) == header; };
      const auto stays = [&](Node to) { return nest_.contains(cycle, to); };
      const bool is_test = branch == header || std::ranges::any_of(graph_[branch], repeats);
      if (is_test && favour(kLoopBranch, stays)) return chance;
      chance = evidence;
      favour(kLoopExit, stays);
    }
    favour(kLoopHeader, [&](Node to) {
      return optional(to) && (enters_cycle(branch, to) || enters_cycle(branch, only_successor(to)));
    });
    favour(1 - kCall, [&](Node to) { return optional(to) && facts_of(to).calls; });
    favour(1 - kStore, [&](Node to) { return optional(to) && facts_of(to).stores; });
    favour(1 - kReturn, [&](Node to) { return graph_[to].empty(); });
    return chance;
  }

 private:
  NodeFacts facts_of(Node node) const { return facts_.empty() ? NodeFacts{} : facts_[node]; }

  Node only_successor(Node node) const {
    return graph_[node].size() == 1 ? graph_[node][0] : kNoNode;
  }

  bool enters_cycle(Node from, Node to) const {
    if (to == kNoNode || nest_.innermost[to] == kNoCycle) return false;
    return !nest_.contains(nest_.innermost[to], from);
  }

  const Graph& graph_;
  std::span<const NodeFacts> facts_;
  CycleNest nest_;
  std::vector<Node> post_dominators_;
};

}  // namespace

Probabilities branch_probabilities(const Graph& graph, std::span<const NodeFacts> facts) {
  const Heuristics heuristics(graph, facts);
  Probabilities result(graph.size());
  for (Node node = 0; node < graph.size(); ++node) {
    const std::size_t ways = graph[node].size();
    if (ways == 2) {
      const double first = heuristics.chance_of_first(node);
      result[node] = {first, 1 - first};
    } else if (ways > 0) {
      result[node].assign(ways, 1.0 / ways);
    }
  }
  return result;
}

}  // namespace lanewise::graph
