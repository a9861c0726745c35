// What the alignment takes an instruction to cost, in issue slots of one warp scheduler. It only
// proposes rewrites; the model judges them on machine code.
#pragma once

#include "ptx/instruction.hpp"

namespace lanewise::optimize {

struct Costs {
  double integer = 1;
  double f32 = 1;
  double f64 = 2;
  double special_function = 4;
  double conversion = 4;
  double shared_access = 2;
  double global_access = 4;

  // 0 for what ptxas folds into an operand.
  double of(const ptx::Instruction& instruction) const;
};

}  // namespace lanewise::optimize
