// Transition matrices, and their elementwise comparison after Lim, Norris and Malony: "A Similarity
// Measure for GPU Kernel Subgraph Matching", LCPC 2018.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "graph/graph.hpp"

namespace lanewise::similarity {

// Square and sparse: P[i][j] is the probability of going from block i to block j. An edge that a
// profile never saw taken is an entry of 0.
struct TransitionMatrix {
  struct Entry {
    graph::Node column = 0;
    float probability = 0;

    bool operator==(const Entry&) const = default;
  };

  std::vector<std::uint32_t> row_starts{0};
  std::vector<Entry> entries;  // row by row, each by column

  std::size_t size() const { return row_starts.size() - 1; }
  std::span<const Entry> row(std::size_t index) const {
    return std::span(entries).subspan(row_starts[index], row_starts[index + 1] - row_starts[index]);
  }
  double at(std::size_t row_index, std::size_t column) const;
  graph::Graph graph() const;

  void add_row(std::span<const graph::Node> columns, std::span<const double> probabilities);

  bool operator==(const TransitionMatrix&) const = default;
};

// Sums over all elements of x and y, where y is the smaller matrix enlarged to x's size by bilinear
// interpolation, corner to corner. They take time in proportion to the size, not to its square.
struct ElementSums {
  double absolute = 0;  // |x - y|
  double squared = 0;   // |x - y|^2
  double cubed = 0;     // |x - y|^3
  double xx = 0;
  double yy = 0;
  double xy = 0;
};

ElementSums element_sums(const TransitionMatrix& first, const TransitionMatrix& second);

}  // namespace lanewise::similarity
