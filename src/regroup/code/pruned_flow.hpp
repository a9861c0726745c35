// A kernel's blocks with only the needed instructions left, in a form that is easy to tidy.
#pragma once

#include <optional>
#include <vector>

#include "regroup/code/dependences.hpp"

namespace lanewise::regroup {

class PrunedFlow {
 public:
  // A branch that is not needed goes straight to where its ways join.
  PrunedFlow(const ptx::Module& module, const ptx::Function& kernel,
             const Dependences& dependences);

  // For more instructions, which go before the block's branch.
  std::vector<ptx::Instruction>& code_of(ptx::BlockId block) { return nodes_[block].code; }
  std::vector<ptx::Instruction>& prologue() { return nodes_[entry_].code; }

  // Replaces the kernel's blocks, after dropping empty ones, joining straight lines and shortening
  // counted loops.
  void write_back(ptx::Function& kernel) &&;

 private:
  struct Node {
    std::vector<ptx::Instruction> code;
    std::optional<ptx::Instruction> branch;  // a guarded bra, or a brx
    std::vector<ptx::BlockId> targets;       // of the branch
    ptx::BlockId next = ptx::kNone;          // where it goes otherwise
    bool skips_iterations = false;
  };

  graph::Graph edges() const;
  void bypass_empty_nodes();
  void join_straight_lines();
  void shorten_counted_loops(ptx::Function& kernel);
  std::vector<ptx::BlockId> layout() const;

  std::vector<Node> nodes_;
  ptx::BlockId entry_ = 0;
};

}  // namespace lanewise::regroup
