// Greedy and Greedy-Max, for a few hundred distinct vectors. The gain of a group of threads is what
// they have in common, less what sets them apart: the sum over blocks of
//
//     cost * min - cost * (max - min)
//
// Both take threads with identical vectors side by side, and reorder them into groups of 32.
#pragma once

#include <cstdint>
#include <span>

#include "regroup/grouping/block_vectors.hpp"

namespace lanewise::regroup {

// Greedy: merges the pair of groups with the highest gain, and retires full ones. Where a pair has
// more than 32 threads, the larger group is filled up with the other's threads of the highest gain.
void group_by_merging(const BlockVectors& vectors, std::span<std::uint32_t> threads);

// Greedy-Max: starts a group with the costliest thread left, and adds the one with the highest gain
// until it is full.
void group_around_seeds(const BlockVectors& vectors, std::span<std::uint32_t> threads);

}  // namespace lanewise::regroup
