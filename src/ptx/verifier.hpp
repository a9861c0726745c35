// Checks that instructions have the modifiers, types and operands that their opcodes call for.
#pragma once

#include "ptx/module.hpp"

namespace lanewise::ptx {

// Throws InputError at the first faulty or unknown instruction. After it passes, code may index
// operands and types as the PTX manual lays them out, without checking. The exceptions are the
// forms with `...` in opcodes.def (matrices, tensor memory, bulk copies), which are checked only as
// far as their rows go. It does not check that an address lies within its variable.
void verify(const Module& module, const Function& function);

// Verifies every function.
void verify(const Module& module);

}  // namespace lanewise::ptx
