// GPUs have few atomics of 1 or 2 bytes. libcu++, LLVM and hand-written loops do those on the
// aligned 2 or 4 bytes around the value, and leave the others as they are. Those may lie past the
// end of an allocation, which is no fault on a GPU.
#pragma once

#include "engine/code.hpp"

namespace lanewise::engine {

// Whether a wider access can be a part of such an atomic: a compare-and-swap, a bitwise atomic, an
// atomic load, or the load that starts a compare-and-swap loop.
bool may_be_widened_atomic(const ptx::Module& module, const ptx::Place& place);

}  // namespace lanewise::engine
