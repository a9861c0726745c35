// A kernel and the functions that it calls, in one form for PTX and for every generation of SASS.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graph/graph.hpp"
#include "similarity/source_map.hpp"

namespace lanewise::similarity {

enum class Op : std::uint8_t {
#define OPERATION(identifier, category, role) identifier,
#include "similarity/operations.def"
};

// The paper's four classes of instruction, and the rest.
enum class Category : std::uint8_t { floating_point, integer, memory, control, other };
inline constexpr std::size_t kCategories = 5;

enum class Role : std::uint8_t { copy, source, index, work };

Category category_of(Op op);
Role role_of(Op op);

using Register = std::uint32_t;
inline constexpr Register kNoRegister = ~Register{0};

// An instruction is one operation, after others that fetch its parameters and sum its address.
struct Operation {
  Op op = Op::copy;
  // What kind of `op`: an access's width, a function's name. For a parameter its byte offset, and
  // for a special register its ptx::Special.
  std::uint64_t detail = 0;
  std::uint64_t variant = 0;    // finer points, which compilers change more often: signs, rounding
  bool ordered = false;         // whether the order of `reads` matters
  std::vector<Register> reads;  // kNoRegister stands for a constant
  std::vector<Register> writes;
  Register guard = kNoRegister;
  bool guard_negated = false;
  std::vector<std::uint64_t> constants;  // 32 bits of each literal, and address offsets
};

struct FlowBlock {
  std::string label;
  std::vector<Operation> operations;
  std::uint32_t instructions = 0;  // as listed
  std::vector<SourceMap::Id> places;
  std::vector<graph::Node> successors;
  std::vector<double> transitions;   // for each successor a count, and later a probability
  std::vector<graph::Node> callees;  // the first block of each function called
  double frequency = 0;              // a count, and later the runs for one run of the kernel
};

// The first block is an empty start, and the last an empty stop that every exit and return leads
// to. A block that traps leads nowhere.
struct FlowGraph {
  std::vector<FlowBlock> blocks;
  std::uint32_t register_count = 0;
  bool profiled = false;               // the blocks hold counts
  std::vector<std::uint64_t> opcodes;  // the hash of each instruction's own opcode
  SourceMap sources;
};

// Takes out what depends on layout: blocks that only jump, unreachable blocks, and the cuts in
// straight code. The blocks keep their order.
void simplify(FlowGraph& code);

// Scales a profile's counts, or else estimates probabilities and frequencies after Wu and Larus.
void find_frequencies(FlowGraph& code);

// The blocks' successors, with an edge from the start to each function, so that all is reachable.
graph::Graph rooted_graph(const FlowGraph& code);

}  // namespace lanewise::similarity
