// Hierarchical clustering by average linkage.
#pragma once

#include <cstdint>
#include <vector>

#include "similarity/measures.hpp"

namespace lanewise::similarity {

// As in SciPy, the n kernels are nodes 0 to n - 1, and merge i makes node n + i.
struct Merge {
  std::uint32_t left = 0;
  std::uint32_t right = 0;
  double height = 0;  // the mean distance between the members of the two

  bool operator==(const Merge&) const = default;
};

// Lowest first.
using Dendrogram = std::vector<Merge>;

// By nearest-neighbour chains, in quadratic time.
Dendrogram build_dendrogram(DistanceMatrix distances);

// The kernels from left to right, so that no lines cross. There is at least one.
std::vector<std::uint32_t> leaf_order(const Dendrogram& dendrogram);

struct Cluster {
  std::vector<std::uint32_t> members;  // ascending
  std::uint32_t representative = 0;    // the member with the least total distance to the others
  double radius = 0;                   // the greatest distance from it to a member
};

// How many clusters remain after the merges up to this height.
std::size_t clusters_at(const Dendrogram& dendrogram, double height);

// Undoes the highest merges, until there are `count` clusters. The largest comes first.
std::vector<Cluster> cut(const Dendrogram& dendrogram, const DistanceMatrix& distances,
                         std::size_t count);

}  // namespace lanewise::similarity
