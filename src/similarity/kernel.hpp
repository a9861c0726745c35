// What is kept of a kernel for comparing it: a signature for the measures, and its blocks for
// matching its parts.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "similarity/features.hpp"
#include "similarity/flow_graph.hpp"
#include "similarity/transition_matrix.hpp"

namespace lanewise::similarity {

// For reports. No measure reads it.
struct Identity {
  std::string file;
  std::string name;
  bool is_sass = false;  // or else PTX
  std::uint32_t architecture = 0;
  bool profiled = false;  // its frequencies are counted, not estimated
  std::uint32_t instructions = 0;

  bool operator==(const Identity&) const = default;
};

// Operations in each Category.
using Mix = std::array<float, kCategories>;

struct Signature {
  Features features;
  Features opcodes;
  TransitionMatrix transitions;
  std::vector<Mix> mixes;  // of each block

  bool operator==(const Signature&) const = default;
};

struct Block {
  std::string label;  // in the PTX, or an address in the SASS
  double frequency = 0;
  std::uint32_t instructions = 0;
  Features features;
  std::vector<SourceMap::Id> places;
};

// A kernel's blocks, in the order of its transition matrix.
struct Body {
  std::vector<Block> blocks;
  graph::Graph successors;  // as rooted_graph gives them
  SourceMap sources;
};

struct Kernel {
  Identity identity;
  Signature signature;
  Body body;
  Mix executed_mix{};            // each Category's share of the operations executed
  double warp_instructions = 0;  // that its profile counted
};

// Fills in all but the file, the name and the instruction set.
Kernel describe(FlowGraph code);

}  // namespace lanewise::similarity
