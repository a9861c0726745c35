// About what an instruction costs, in issue slots of one warp scheduler. This only steers choices,
// such as which instructions to align or which threads to group; the model prices machine code.
#pragma once

#include "ptx/instruction.hpp"

namespace lanewise::ptx {

// The defaults are for where no GPU has been chosen.
struct Costs {
  double integer = 1;
  double f32 = 1;
  double f64 = 2;
  double special_function = 4;
  double conversion = 4;
  double shared_access = 2;
  double global_access = 4;

  // 0 for what ptxas folds into an operand.
  double of(const Instruction& instruction) const;
};

}  // namespace lanewise::ptx
