// Other ways to write an instruction that give the same bits, so that more pairs can match.
#pragma once

#include <optional>

#include "ptx/instruction.hpp"

namespace lanewise::optimize {

// With the operands of a commutative operation swapped, or a comparison mirrored.
std::optional<ptx::Instruction> swapped(ptx::Instruction instruction);

// An add, sub, mul or constant shl as a mad or fma.
std::optional<ptx::Instruction> as_multiply_add(ptx::Instruction instruction);

// The type that a literal has as this operand, if a register may take its place at no loss; else
// Type::none.
ptx::Type type_of_literal(const ptx::Instruction& instruction, std::size_t operand);

}  // namespace lanewise::optimize
