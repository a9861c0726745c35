// Value numbering, in which a constant that is added is kept apart: `p + 4` and `(p + 8) - 4` get
// the same term, as do two computations of one address.
#pragma once

#include <map>
#include <vector>

#include "graph/graph.hpp"
#include "ptx/module.hpp"
#include "support/function_ref.hpp"

namespace lanewise::analysis {

// Equal bases are equal functions of the same inputs.
struct Term {
  std::uint32_t base = 0;
  std::uint64_t offset = 0;  // modulo the value's width
  graph::Node newest = 0;    // the last of the nodes that make those inputs
};

class Numbering {
 public:
  using Registers = FunctionRef<Term(ptx::RegisterId)>;

  explicit Numbering(const ptx::Function& function) : function_(function) {}

  // For an input: a value that is known only by where it is made.
  Term unique(graph::Node node = 0) { return {bases_++, 0, node}; }

  Term of_operand(const ptx::Operand& operand, Registers registers);

  // Of what an instruction writes, where its guard holds.
  Term of_result(const ptx::Instruction& instruction, Registers registers, graph::Node node = 0);

 private:
  std::uint32_t number(std::vector<std::uint64_t> key);

  const ptx::Function& function_;
  std::map<std::vector<std::uint64_t>, std::uint32_t> numbers_;
  std::uint32_t bases_ = 0;
};

}  // namespace lanewise::analysis
