#include "similarity/isorank.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <queue>
#include <tuple>

#include "support/error.hpp"

namespace lanewise::similarity {
namespace {

using graph::Node;

// The error shrinks by alpha in each round, so this many leave under 0.01% of it.
constexpr int kRounds = 19;

// An edge in one direction, with the share of its source's score that it carries.
struct Step {
  Node from;
  Node to;
  double share;
};

std::vector<Step> steps_of(const graph::Graph& edges) {
  graph::Graph neighbours = graph::reversed(edges);
  std::vector<Step> steps;
  for (Node node = 0; node < edges.size(); ++node) {
    std::vector<Node>& list = neighbours[node];
    list.insert(list.end(), edges[node].begin(), edges[node].end());
    std::ranges::sort(list);
    list.erase(std::unique(list.begin(), list.end()), list.end());
    for (const Node next : list) steps.push_back({node, next, 1.0 / list.size()});
  }
  return steps;
}

}  // namespace

PairScores::PairScores(std::size_t row_count, std::size_t column_count)
    : rows(row_count), columns(column_count) {
  if (rows * columns > kMaxNodePairs) {
    throw InputError({},
                     fmt::format("graphs of {} and {} blocks are too large to align: the limit is "
                                 "{} pairs of blocks",
                                 rows, columns, kMaxNodePairs),
                     "leave these kernels out with --kernel, or use the default measure without "
                     "--match");
  }
  values.resize(rows * columns);
}

PairScores isorank(const graph::Graph& first, const graph::Graph& second, PairScores prior) {
  const double total = std::reduce(prior.values.begin(), prior.values.end());
  if (total <= 0) return prior;
  for (double& value : prior.values) value /= total;
  const std::vector<Step> row_steps = steps_of(first);
  const std::vector<Step> column_steps = steps_of(second);

  PairScores scores = prior;
  PairScores moved = prior;
  for (int round = 0; round < kRounds; ++round) {
    // A step in the product graph is a step in the second graph, and then one in the first.
    std::ranges::fill(moved.values, 0);
    for (std::size_t row = 0; row < prior.rows; ++row) {
      for (const Step& step : column_steps) {
        moved.at(row, step.to) += step.share * scores.at(row, step.from);
      }
    }
    std::ranges::transform(prior.values, scores.values.begin(),
                           [](double value) { return (1 - kIsoRankAlpha) * value; });
    for (const Step& step : row_steps) {
      const double share = kIsoRankAlpha * step.share;
      for (std::size_t column = 0; column < prior.columns; ++column) {
        scores.at(step.to, column) += share * moved.at(step.from, column);
      }
    }
  }
  return scores;
}

std::vector<std::pair<Node, Node>> best_pairs(const PairScores& scores) {
  // Scores are ranked as floats, so that those that differ only by rounding tie.
  using Candidate = std::tuple<float, std::int64_t, Node, Node>;
  std::vector<bool> taken(scores.columns);
  const auto best_in_row = [&](Node row) {
    Candidate best{0, 0, row, 0};
    for (Node column = 0; column < scores.columns; ++column) {
      const auto score = static_cast<float>(scores.at(row, column));
      if (score < std::get<0>(best) || taken[column]) continue;
      const auto apart = static_cast<std::int64_t>(row * scores.columns - column * scores.rows);
      best = std::max(best, Candidate{score, -std::abs(apart), row, column});
    }
    return best;
  };

  std::priority_queue<Candidate> queue;
  for (Node row = 0; row < scores.rows; ++row) queue.push(best_in_row(row));
  std::vector<std::pair<Node, Node>> pairs;
  while (!queue.empty() && std::get<0>(queue.top()) > 0 && pairs.size() < scores.columns) {
    const auto [score, closeness, row, column] = queue.top();
    queue.pop();
    if (taken[column]) {
      queue.push(best_in_row(row));
    } else {
      taken[column] = true;
      pairs.emplace_back(row, column);
    }
  }
  std::ranges::sort(pairs);
  return pairs;
}

}  // namespace lanewise::similarity
