// The features of the default measure. None depends on a name, a register or the order of blocks.
//
// An operation's label is refined by those of the operations that feed it, as in the
// Weisfeiler-Lehman graph kernel (Shervashidze et al., JMLR 2011), but looking through copies and
// index arithmetic, which no two architectures do alike.
#pragma once

#include <vector>

#include "similarity/features.hpp"
#include "similarity/flow_graph.hpp"

namespace lanewise::similarity {

struct ExtractedFeatures {
  Features kernel;
  // Only what a block would keep if its code were moved into another kernel; scaled linearly.
  std::vector<Features> blocks;
};

// The graph is simplified, and has its frequencies.
ExtractedFeatures extract_features(const FlowGraph& code);

}  // namespace lanewise::similarity
