// Finds the loop nests and regions of two kernels that correspond, and maps their blocks.
#pragma once

#include <vector>

#include "similarity/regions.hpp"

namespace lanewise::similarity {

inline constexpr double kDefaultMinScore = 0.6;

struct MatchedRegion {
  Region region;
  LineRange lines;
  // Of the kernel's run time, taken as its share of the instructions executed.
  double share = 0;
};

struct BlockPair {
  graph::Node first = 0;
  graph::Node second = 0;
  double score = 0;
};

struct RegionMatch {
  MatchedRegion first;
  MatchedRegion second;
  double score = 0;  // 1 for the same operations, dataflow and constants in the same numbers
  std::vector<BlockPair> blocks;  // one to one; a block with no counterpart is left out
};

// Regions of one kind are paired one to one, best first, and a pair must nest as the others do on
// both sides. The pairs with the greatest shares come first.
std::vector<RegionMatch> match_regions(const Body& first, const Body& second,
                                       double min_score = kDefaultMinScore);

}  // namespace lanewise::similarity
