// Which multiplies and adds ptxas contracts into one FMA, which rounds once. This is the one
// definition: the engine runs by it, and the passes write it out before they move anything.
//
// It was learnt from the machine code of ptxas 13.0, for sm_75 to sm_120.
// docs/arithmetic.md states the rule, and what ptxas sees beyond it.
#pragma once

#include <array>
#include <map>
#include <vector>

#include "ptx/place.hpp"

namespace lanewise::analysis {

// A floating multiply that names no rounding, or an approximate quotient, which ends in one.
bool is_product(const ptx::Instruction& instruction);

// A floating add or sub that names no rounding.
bool is_sum(const ptx::Instruction& instruction);

struct Contraction {
  ptx::Place product;
  ptx::Place sum;
  unsigned operand = 1;                // of the sum, which holds the product,
  bool negated = false;                // or its negative
  bool is_absorbed = false;            // no other use needs the rounded product
  std::array<bool, 2> factor_stays{};  // its register cannot change before the sum
};

// The function must be verified. Code built with -G has none.
std::vector<Contraction> find_contractions(const ptx::Module& module, ptx::FunctionId function);

// Contractions written with fma.rn. Those of quotients are left out, since PTX has no name for
// their factors.
struct Expansions {
  std::vector<ptx::Type> registers;  // new ones, numbered on from the function's own
  // What stands for an instruction. Only the last of each list has its guard, and its result.
  std::map<ptx::Place, std::vector<ptx::Instruction>> code;
};

Expansions expand(const ptx::Function& function, const std::vector<Contraction>& contractions);

}  // namespace lanewise::analysis
