// How often each thread ran each basic block, after Liang et al., "An Accurate GPU Performance
// Model for Effective Control Flow Divergence Optimization", TCAD 2016.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ptx/place.hpp"

namespace lanewise::regroup {

// A block, together with those that every thread runs just as often.
struct Column {
  ptx::Place block;           // its first instruction
  double cost = 0;            // of running them all once
  double spread = 0;          // the cost times the mean distance of a thread's count from the mean
  std::uint32_t largest = 0;  // count
};

// Columns are ordered by falling spread, and have some. Each distinct vector is held once, and they
// are in falling lexicographic order.
class BlockVectors {
 public:
  // `counts` has a row for each thread, with an entry for each column. Those need only their block
  // and their cost.
  BlockVectors(std::span<const Column> columns, std::vector<std::uint32_t> counts,
               std::size_t threads);

  const std::vector<Column>& columns() const { return columns_; }
  std::size_t threads() const { return ranks_.size(); }
  std::size_t distinct() const { return distinct_; }

  std::uint32_t rank_of(std::uint32_t thread) const { return ranks_[thread]; }
  std::span<const std::uint32_t> vector(std::uint32_t rank) const {
    return {rows_.data() + rank * columns_.size(), columns_.size()};
  }

  // What a warp of these threads costs: each block runs as often as its busiest lane needs.
  double warp_cost(std::span<const std::uint32_t> threads) const;

 private:
  void keep_varying_columns(std::span<const Column> columns, std::vector<std::uint32_t>& counts);
  void merge_identical(const std::vector<std::uint32_t>& counts);

  std::vector<Column> columns_;
  std::vector<std::uint32_t> ranks_;
  std::vector<std::uint32_t> rows_;
  std::size_t distinct_ = 0;
};

}  // namespace lanewise::regroup
