// Keeps ptxas from rounding a rewritten kernel differently.
//
// ptxas may contract a multiply and an add that name no rounding into one FMA, which the engine
// cannot see. So before a pass runs, each such *term* is either *tied* to a partner in its block,
// and then the pass keeps the two together, or *pinned* with .rn, which forbids contraction. A term
// is pinned only where that leaves the machine code as it was. The rest are *loose*, and a pass
// keeps away from them.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "ptx/module.hpp"

namespace lanewise::optimize {

// An unrounded floating multiply, or an approximate division, which ends in one.
bool is_product(const ptx::Instruction& instruction);

// An unrounded floating add or sub.
bool is_sum(const ptx::Instruction& instruction);

// Indices in a block. The sum reads the product, perhaps through copies and negations.
struct Tie {
  std::size_t product = 0;
  std::size_t sum = 0;
};

std::vector<Tie> find_ties(std::span<const ptx::Instruction> block);

// The terms that are in no tie, and could have been pinned.
std::vector<std::size_t> loose_terms(std::span<const ptx::Instruction> block);

// Pins what `same_code` allows, asking it at most `questions` times.
void pin_terms(ptx::Function& function, const std::function<bool(const ptx::Function&)>& same_code,
               unsigned questions);

}  // namespace lanewise::optimize
