// Keeps ptxas from rounding a rewritten kernel differently.
//
// Whether ptxas contracts a multiply and an add depends on the code around them
// (analysis/contraction.hpp), which a pass changes. So before any pass moves code, each contraction
// is written as an fma and every other sum is *pinned* with .rn. Only a sum that is contracted
// with an approximate quotient cannot be written so. It is *tied* to it, and the two stay together.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "ptx/module.hpp"

namespace lanewise::transform {

// The function with its rounding written out, and with the constant operands of approximations as
// literals. Its blocks keep their numbers, and its instructions their lines.
ptx::Function with_explicit_rounding(const ptx::Module& module, ptx::FunctionId function);

ptx::Instruction pinned(ptx::Instruction term);

// Indices in a block. The sum reads the product, perhaps through copies and negations.
struct Tie {
  std::size_t product = 0;
  std::size_t sum = 0;
};

std::vector<Tie> find_ties(std::span<const ptx::Instruction> block);

// ptxas works out an approximation of a constant itself, and need not get the bits that a GPU gets.
// So no select may stand in for such an operand.
bool is_approximate(const ptx::Instruction& instruction);

}  // namespace lanewise::transform
