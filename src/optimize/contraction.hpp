// Keeps ptxas from rounding a rewritten kernel differently.
//
// ptxas may contract a multiply and an add that name no rounding into one FMA, which the engine
// cannot see. A product that reaches a sum is either *tied* to it within one block, and then a pass
// keeps the two together, or one of them is *pinned* with .rn, which forbids contraction. That is
// done only where ptxas had not contracted them. The rest are *loose*, and a pass keeps away from
// them.
#pragma once

#include <cstddef>
#include <functional>
#include <set>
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
  ptx::RegisterId operand = 0;  // of the sum
};

std::vector<Tie> find_ties(std::span<const ptx::Instruction> block);

// The registers through which products may reach sums that they are not tied to.
std::set<ptx::RegisterId> loose_registers(
    std::span<const std::span<const ptx::Instruction>> blocks);

// ptxas works out an approximation of a constant itself, and need not get the bits that a GPU gets.
// So no select may stand in for such an operand.
bool is_approximate(const ptx::Instruction& instruction);

ptx::Instruction pinned(ptx::Instruction term);

// Pins what `contracts_alike` allows, asking it at most `questions` times. It also writes the
// constant operands of approximations as literals.
void pin_terms(ptx::Function& function,
               const std::function<bool(const ptx::Function&)>& contracts_alike,
               unsigned questions);

}  // namespace lanewise::optimize
