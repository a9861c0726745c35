// Liveness against the fixed point of its equations, on seeded random graphs.
#include "graph/liveness.hpp"

#include <gtest/gtest.h>

#include <random>
#include <set>

namespace lanewise::graph {
namespace {

TEST(Liveness, IsTheLeastFixedPoint) {
  constexpr std::uint32_t kVariables = 5;
  using Pair = std::pair<std::uint32_t, Node>;
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    Graph graph(1 + random() % 16);
    Mentions mentions(kVariables);
    std::set<Pair> expected;
    std::set<Pair> written;
    for (Node node = 0; node < graph.size(); ++node) {
      for (unsigned n = random() % 3; n > 0; --n) graph[node].push_back(random() % graph.size());
      for (unsigned n = random() % 4; n > 0; --n) {
        const Pair pair{random() % kVariables, node};
        if (random() % 2 == 0) {
          mentions.write(pair.first, node);
          written.insert(pair);
        } else {
          mentions.read(pair.first, node);
          if (!written.contains(pair)) expected.insert(pair);
        }
      }
    }
    for (std::size_t round = 0; round < graph.size(); ++round) {
      for (Node node = 0; node < graph.size(); ++node) {
        for (const Node next : graph[node]) {
          for (std::uint32_t variable = 0; variable < kVariables; ++variable) {
            if (expected.contains({variable, next}) && !written.contains({variable, node})) {
              expected.emplace(variable, node);
            }
          }
        }
      }
    }
    std::multiset<Pair> found;
    for_each_live_in(reversed(graph), mentions,
                     [&](std::uint32_t variable, Node node) { found.emplace(variable, node); });
    EXPECT_EQ(found, std::multiset<Pair>(expected.begin(), expected.end())) << "seed " << seed;
  }
}

}  // namespace
}  // namespace lanewise::graph
