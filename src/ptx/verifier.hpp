// Checks that instructions have the modifiers, types and operands that their opcodes call for.
#pragma once

#include "ptx/module.hpp"

namespace lanewise::ptx {

// Throws InputError at the first faulty or unknown instruction. After it passes, code may index
// operands and types as the PTX manual lays them out, without checking.
void verify(const Module& module, const Function& function);

// Verifies every function.
void verify(const Module& module);

}  // namespace lanewise::ptx
