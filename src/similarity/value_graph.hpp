// Which results each operation can read. Registers do not appear in it, so neither their names nor
// their reuse can matter to anything that is computed from it.
#pragma once

#include <cstdint>
#include <vector>

#include "similarity/flow_graph.hpp"

namespace lanewise::similarity {

// The operations are values 0, 1, ... in the order of their blocks. Values after those stand where
// paths meet.
using Value = std::uint32_t;
inline constexpr Value kNoValue = ~Value{0};

class ValueGraph {
 public:
  explicit ValueGraph(const FlowGraph& code);

  // An operation's, one for each of its `reads`: kNoValue for a constant.
  const std::vector<Value>& inputs(Value value) const { return inputs_[value]; }

  // Each operation has a set of 64 bits, and may pass on its inputs' sets as well. Returns the
  // least sets that agree with this, for every value.
  std::vector<std::uint64_t> propagate(std::vector<std::uint64_t> sets,
                                       const std::vector<bool>& passes_on) const;

 private:
  std::vector<std::vector<Value>> inputs_;
  std::vector<std::vector<Value>> users_;
};

}  // namespace lanewise::similarity
