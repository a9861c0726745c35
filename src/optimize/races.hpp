// Proves that the lanes which a branch separates do not race with each other.
//
// The order in which a warp runs the sides of a branch decides such a race. A pass changes that
// order, so with no launch to replay it needs this proof.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "analysis/aliases.hpp"

namespace lanewise::optimize {

class Races {
 public:
  // The module must outlive this.
  Races(const ptx::Module& module, ptx::FunctionId kernel, const analysis::NoAlias& assertion = {});

  // Among what runs from the branch that ends this block until its lanes rejoin. A clause that
  // names two accesses which may race; empty if none can.
  std::string between_arms(ptx::BlockId head) const { return find(head, false); }

  // The same with the block's own accesses, and for moves that reorder an arm.
  std::string around_branch(ptx::BlockId head) const { return find(head, true); }

 private:
  struct Access {
    const ptx::Instruction* instruction = nullptr;
    analysis::Node node = 0;
    bool writes = false;
    const analysis::Footprint* footprint = nullptr;  // of a load, a store or an atomic
  };

  bool may_race(const Access& first, const Access& second,
                const std::set<analysis::Node>& region) const;
  std::string find(ptx::BlockId head, bool with_head) const;

  const ptx::Module& module_;
  analysis::ModuleSsa module_ssa_;
  const analysis::Ssa& ssa_;
  analysis::Aliases aliases_;
  bool depends_on_x_alone_;  // so lanes that share %tid.x do the same, and take the same side
  std::vector<std::vector<Access>> accesses_;  // of each node
};

}  // namespace lanewise::optimize
