// The meaning of `atom`, `red` and `redux`, one element at a time.
#pragma once

#include "engine/code.hpp"
#include "ptx/instruction.hpp"

namespace lanewise::engine {

// Null for a form that is not supported, and for 128 bits, which are two elements. Adding f32
// flushes subnormal numbers in global memory and keeps them in shared memory.
AtomicFunction atomic_function(const ptx::Instruction& instruction, bool in_shared_memory);

}  // namespace lanewise::engine
