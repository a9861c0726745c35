// Gives the arms' values registers in the kernel. The results of two merged items share one, which
// spares a select wherever merged items read them. A register holds at most one value of each arm.
#pragma once

#include <vector>

#include "optimize/fuse/plan.hpp"

namespace lanewise::optimize {

class Sharing {
 public:
  Sharing(Flow& flow, const Arms& arms, const Plan& plan);

  // The kernel's register for one that an arm mentions.
  RegisterId operator[](RegisterId reg) const {
    return reg < first_new_ ? reg : assigned_[reg - first_new_];
  }

  bool is_shared(RegisterId reg) const { return partners_[reg - first_new_] != kNone; }
  bool shares_results(const Row& pair) const;

  // A costly instruction is worth merging even if its result has to be copied.
  bool can_merge(const Row& pair) const;

 private:
  void try_to_share(const Row& pair);

  RegisterId first_new_;
  std::vector<RegisterId> partners_;
  std::vector<RegisterId> assigned_;
};

}  // namespace lanewise::optimize
