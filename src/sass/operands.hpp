// What a SASS instruction reads and writes, from its row of opcodes.def and its modifiers.
#pragma once

#include "sass/kernel.hpp"

namespace lanewise::sass {

// The operands after the results.
std::span<const Operand> sources(const Instruction& instruction);

// Both have every part of a wide operand, and the guard is read. Of a texture's coordinates, and of
// the descriptor of a tensor or a bulk copy, only the first register is named. Listings for sm_80
// to sm_89 do not show the descriptor of a global access.
std::vector<Register> registers_written(const Instruction& instruction);
std::vector<Register> registers_read(const Instruction& instruction);

// The 32-bit registers that each lane loads or stores.
unsigned access_words(const Instruction& instruction);

// One warp's share of D = A * B + C, where A is m by k and B is k by n.
struct MatrixProduct {
  unsigned m = 0;
  unsigned n = 0;
  unsigned k = 0;
  unsigned factor_bits = 0;
  unsigned sum_bits = 0;
  bool is_sparse = false;  // half of A is stored
};

// Nothing for other instructions, and for products whose shape is known only when they run.
std::optional<MatrixProduct> matrix_product(const Instruction& instruction);

}  // namespace lanewise::sass
