// The algorithms against their definitions, computed by brute force on seeded random graphs.
#include <gmock/gmock.h>

#include <algorithm>
#include <random>

#include "graph/cycles.hpp"
#include "graph/depth_first.hpp"
#include "graph/dominators.hpp"
#include "graph/frequencies.hpp"

namespace lanewise::graph {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::Pointwise;
using Set = std::uint32_t;  // one bit for each node

constexpr unsigned kSeeds = 2000;

Set bit(Node node) { return Set{1} << node; }

Graph random_graph(unsigned seed) {
  std::mt19937 random(seed);
  Graph graph(1 + random() % 14);
  for (auto& successors : graph) {
    for (unsigned n = random() % 8; n > 0; n /= 2) successors.push_back(random() % graph.size());
  }
  return graph;
}

// The nodes at the end of a path of one or more edges from `from` that stays within `allowed`.
Set reached(const Graph& graph, Node from, Set allowed) {
  Set seen = 0;
  for (std::vector<Node> pending{from}; !pending.empty();) {
    const Node node = pending.back();
    pending.pop_back();
    for (const Node to : graph[node]) {
      if (allowed & ~seen & bit(to)) pending.push_back(to);
      seen |= allowed & bit(to);
    }
  }
  return seen;
}

// Of the nodes that lie on every path from `from` to `goals`, the one that all others follow.
Node first_unavoidable(const Graph& graph, Node from, Set goals) {
  const auto unavoidable = [&](Node start) {
    Set result = 0;
    for (Node node = 0; node < graph.size(); ++node) {
      if (node == start || ((reached(graph, start, ~bit(node)) | bit(start)) & goals)) continue;
      result |= bit(node);
    }
    return result;
  };
  if (!((reached(graph, from, ~Set{0}) | bit(from)) & goals)) return kNoNode;
  const Set all = unavoidable(from);
  for (Node node = 0; node < graph.size(); ++node) {
    if ((all & bit(node)) && (unavoidable(node) | bit(node)) == all) return node;
  }
  return kNoNode;
}

TEST(Graph, OrdersSuccessorsAsListed) {
  EXPECT_THAT(reverse_postorder({{1, 2}, {3}, {3}, {0}, {3}}), ElementsAre(0, 2, 1, 3));
  EXPECT_EQ(reversed({{1, 2}, {2}, {}}), (Graph{{}, {0}, {0, 1}}));
}

TEST(Graph, MayBeEmpty) {
  EXPECT_TRUE(reverse_postorder({}).empty());
  EXPECT_TRUE(immediate_dominators({}).empty());
  EXPECT_TRUE(immediate_post_dominators({}, {}).empty());
  EXPECT_TRUE(find_cycles({}).cycles.empty());
  EXPECT_TRUE(node_frequencies({}, branch_probabilities({})).empty());
}

TEST(Dominators, MatchTheirDefinition) {
  for (unsigned seed = 0; seed < kSeeds / 4; ++seed) {
    const Graph graph = random_graph(seed);
    const std::vector<Node> exits{Node(seed % graph.size()), Node(seed / 7 % graph.size())};
    const auto before = immediate_dominators(graph);
    const auto after = immediate_post_dominators(graph, exits);
    for (Node node = 0; node < graph.size(); ++node) {
      ASSERT_EQ(before[node], first_unavoidable(reversed(graph), node, bit(0))) << seed;
      ASSERT_EQ(after[node], first_unavoidable(graph, node, bit(exits[0]) | bit(exits[1]))) << seed;
    }
  }
}

// Checks the cycles among `nodes`, and returns how many there are.
unsigned check_cycles(const Graph& graph, const CycleNest& nest, Set nodes, CycleId parent) {
  const std::vector<Node> preorder = depth_first(graph).preorder;
  unsigned count = 0;
  for (const Node header : preorder) {
    if (!(nodes & bit(header))) continue;
    const Set members = reached(graph, header, nodes) & reached(reversed(graph), header, nodes);
    const CycleId id = nest.innermost[header];
    if (members == 0) {
      EXPECT_EQ(id, parent);
      continue;
    }
    const Cycle& cycle = nest.cycles.at(id);
    bool reducible = true;
    for (const Node from : preorder) {
      EXPECT_EQ(nest.contains(id, from), (members & bit(from)) != 0);
      for (const Node to : graph[from]) {
        if (!(members & bit(from)) && (members & bit(to)) && to != header) reducible = false;
      }
    }
    EXPECT_EQ(cycle.header, header);
    EXPECT_EQ(cycle.parent, parent);
    EXPECT_EQ(cycle.depth, parent == kNoCycle ? 1 : nest.cycles[parent].depth + 1);
    EXPECT_EQ(cycle.reducible, reducible);
    const unsigned inner = check_cycles(graph, nest, members & ~bit(header), id);
    EXPECT_EQ(cycle.descendants_end, id + 1 + inner);
    count += 1 + inner;
    nodes &= ~members;
  }
  return count;
}

TEST(Cycles, MatchTheirDefinition) {
  for (unsigned seed = 0; seed < kSeeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const Graph graph = random_graph(seed);
    const CycleNest nest = find_cycles(graph);
    EXPECT_EQ(check_cycles(graph, nest, reached(graph, 0, ~Set{0}) | bit(0), kNoCycle),
              nest.cycles.size());
  }
}

TEST(Graph, MayBeAsDeepAsItIsLarge) {
  constexpr Node kDepth = 50'000;
  Graph graph(2 * kDepth + 1);
  for (Node node = 0; node < 2 * kDepth; ++node) graph[node].push_back(node + 1);
  for (Node level = 0; level < kDepth; ++level) graph[2 * kDepth - 1 - level].push_back(level);
  EXPECT_EQ(immediate_dominators(graph).back(), 2 * kDepth - 1);
  EXPECT_EQ(immediate_post_dominators(graph, std::vector{2 * kDepth}).front(), 1);
  EXPECT_EQ(find_cycles(graph).cycles.back().depth, kDepth);
  const auto frequencies = node_frequencies(graph, branch_probabilities(graph));
  EXPECT_EQ(frequencies[kDepth], kMaxFrequency);
  EXPECT_NEAR(frequencies.back(), 1, 1e-6);
}

TEST(Frequencies, ConserveFlowInAnyGraph) {
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    const Graph graph = random_graph(seed);
    Probabilities chances = branch_probabilities(graph);
    for (auto& row : chances) {
      for (double& chance : row) chance *= 0.99;  // so that every cycle ends
    }
    const std::vector<double> frequencies = node_frequencies(graph, chances);
    std::vector<double> inflow(graph.size());
    inflow[0] = 1;
    for (Node from = 0; from < graph.size(); ++from) {
      for (std::size_t i = 0; i < graph[from].size(); ++i) {
        inflow[graph[from][i]] += frequencies[from] * chances[from][i];
      }
    }
    ASSERT_THAT(frequencies, Pointwise(DoubleNear(1e-9), inflow)) << seed;
  }
}

TEST(Frequencies, FollowTheHeuristics) {
  const auto estimate = [](const Graph& graph, const std::vector<NodeFacts>& facts = {}) {
    return node_frequencies(graph, branch_probabilities(graph, facts));
  };
  EXPECT_NEAR(estimate({{1}, {1, 2}, {}})[1], 1 / 0.12, 1e-9);
  EXPECT_NEAR(estimate({{1}, {3, 2}, {1}, {}})[1], 1 / 0.12, 1e-9);  // tested at the top
  EXPECT_EQ(estimate({{1}, {1}})[1], kEndlessTrips);
  const Graph diamond{{1, 2}, {3}, {3}, {}};
  EXPECT_NEAR(estimate(diamond)[1], 0.5, 1e-9);
  EXPECT_NEAR(estimate(diamond, {{}, {.calls = true}, {}, {}})[1], 0.22, 1e-9);
  EXPECT_NEAR(estimate(diamond, {{.evidence = 0.84}, {}, {.stores = true}, {}})[1],
              0.84 * 0.55 / (0.84 * 0.55 + 0.16 * 0.45), 1e-9);
  EXPECT_LT(estimate({{1, 2}, {}, {}}, {{}, {.traps = true}, {}})[1], 1e-3);
}

}  // namespace
}  // namespace lanewise::graph
