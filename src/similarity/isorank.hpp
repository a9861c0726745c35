// Aligns the nodes of two graphs by IsoRank (Singh, Xu and Berger, PNAS 2008): two nodes are alike
// if they look alike and their neighbours are alike.
#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "graph/graph.hpp"

namespace lanewise::similarity {

// A score for each pair of a node of the first graph, the row, and one of the second.
struct PairScores {
  // Over kMaxNodePairs is an InputError.
  PairScores(std::size_t row_count, std::size_t column_count);

  double& at(std::size_t row, std::size_t column) { return values[row * columns + column]; }
  double at(std::size_t row, std::size_t column) const { return values[row * columns + column]; }

  std::size_t rows;
  std::size_t columns;
  std::vector<double> values;
};

inline constexpr std::size_t kMaxNodePairs = std::size_t{1} << 24;
inline constexpr double kIsoRankAlpha = 0.6;  // the neighbours' part in a score

// Solves R = alpha A R + (1 - alpha) E, where A walks the product of the two graphs, taken as
// undirected, and E is `prior` scaled to a sum of 1.
PairScores isorank(const graph::Graph& first, const graph::Graph& second, PairScores prior);

// Pairs nodes one to one, best score first, as far as scores are positive. Ties go to the pair
// whose positions are closest. The result is ordered by row.
std::vector<std::pair<graph::Node, graph::Node>> best_pairs(const PairScores& scores);

}  // namespace lanewise::similarity
