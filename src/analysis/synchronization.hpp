// The instructions at which threads wait for each other.
#pragma once

#include "ptx/instruction.hpp"

namespace lanewise::analysis {

// bar and barrier, but for bar.warp.sync and the cluster's barrier.
bool is_barrier(const ptx::Instruction& instruction);

// A barrier that waits for every thread of the block.
bool is_block_barrier(const ptx::Instruction& instruction);

// The operand that names the lanes which take part in a warp operation, if there is one.
const ptx::Operand* member_mask(const ptx::Instruction& instruction);

// Whether a loop can use the instruction to wait for another thread: an atomic or a volatile load.
bool polls(const ptx::Instruction& instruction);

// Whether control has more than one way to go: brx, and a guarded bra, ret or exit.
bool is_conditional_branch(const ptx::Instruction& instruction);

}  // namespace lanewise::analysis
