// Reads off the machine code which sums ptxas contracted. The passes keep that the same by
// construction (contraction.hpp), and this is the check that they did.
#pragma once

#include <cstdint>
#include <map>

#include "ptx/module.hpp"

namespace lanewise::optimize {

// Instructions are known by their line of PTX, which they keep through every pass.
class Contractions {
 public:
  // Throws InputError if ptxas refuses the kernel.
  Contractions(const ptx::Module& module, ptx::FunctionId kernel, std::uint32_t architecture);

  // False only if both lines have sums in the machine code, and just one was contracted.
  bool treats_alike(std::uint32_t first_line, std::uint32_t second_line) const;

  // The same, for each line and its counterpart in a rewrite.
  bool agrees_with(const Contractions& rewritten) const;

 private:
  std::map<std::uint32_t, bool> is_contracted_;
};

}  // namespace lanewise::optimize
