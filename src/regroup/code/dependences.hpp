// What the count of a block depends on, through data and control (Ferrante, Ottenstein and Warren's
// program dependence graph), and whether that can be computed without side effects.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/aliases.hpp"
#include "graph/graph.hpp"
#include "ptx/module.hpp"

namespace lanewise::regroup {

// An instruction that a slice would need, and cannot have.
struct Obstacle {
  Location where;
  std::string reason;
};

class Dependences {
 public:
  // The kernel's last block must be its only way out.
  Dependences(const ptx::Module& module, const ptx::Function& kernel);

  // Adds all that decides how often `blocks` run to the needed instructions, or else adds nothing.
  std::optional<Obstacle> need(std::span<const ptx::BlockId> blocks);

  bool is_needed(ptx::BlockId block, std::uint32_t instruction) const {
    return needed_[first_[block] + instruction];
  }

  // Where a block goes if its branch is not needed.
  ptx::BlockId post_dominator(ptx::BlockId block) const { return post_dominators_[block]; }

 private:
  // Nodes are the blocks, then the instructions, then the places that hold values.
  using Node = graph::Node;

  struct Access {
    Node node = 0;
    ptx::BlockId block = 0;
  };

  void add_control();
  void add_data(ptx::BlockId block, Node node, const ptx::Instruction& code);
  void add_memory(ptx::BlockId block, Node node, const ptx::Instruction& code,
                  const analysis::Footprint* footprint);
  void forbid_stale_loads();
  const ptx::Instruction& instruction_of(Node node) const;

  const ptx::Module& module_;
  const ptx::Function& kernel_;
  const graph::Graph flow_;
  std::vector<ptx::BlockId> post_dominators_;
  std::vector<Node> first_;  // instruction of each block, and the end
  Node registers_ = 0;
  Node variables_ = 0;
  Node carry_ = 0;
  Node shared_ = 0;
  Node local_ = 0;
  std::vector<bool> address_taken_;  // for each variable
  graph::Graph needs_;
  std::vector<const char*> forbidden_;  // why, or null
  std::vector<Access> global_loads_;
  std::vector<Access> global_stores_;  // and the waits for those of other threads
  std::vector<bool> needed_;
};

}  // namespace lanewise::regroup
