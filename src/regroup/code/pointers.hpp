// Which memory each access of a function may touch, without regard to the order of instructions.
// Different kernel parameters are taken to point into different buffers.
#pragma once

#include <cstdint>
#include <map>
#include <tuple>
#include <vector>

#include "ptx/module.hpp"

namespace lanewise::regroup {

// A bit for shared memory, one for local memory, and the others for buffers in global memory.
using Memories = std::uint64_t;
inline constexpr Memories kShared = 1;
inline constexpr Memories kLocal = 2;
inline constexpr Memories kAnyGlobal = ~(kShared | kLocal);

class Pointers {
 public:
  Pointers(const ptx::Module& module, const ptx::Function& kernel);

  // For ld, ldu, st, atom and red. Nothing for constant memory and parameters.
  Memories accessed_by(const ptx::Instruction& instruction) const;

 private:
  Memories targets_of(const ptx::Operand& operand) const;
  Memories result_of(const ptx::Instruction& instruction, unsigned element) const;
  bool is_pointer(const ptx::Operand& operand) const;
  Memories buffer(const ptx::Operand& root, unsigned element) const;

  const ptx::Module& module_;
  const ptx::Function& kernel_;
  // For each register: whether it comes from a symbol or a cvta, and so is no offset.
  std::vector<bool> is_pointer_;
  std::vector<Memories> targets_;
  Memories exposed_ = 0;  // shared and local memory, if a generic pointer to them is made
  mutable std::map<std::tuple<ptx::Operand::Kind, std::uint32_t, std::int64_t>, unsigned> buffers_;
};

}  // namespace lanewise::regroup
