// The control-flow graph of a function.
#pragma once

#include <vector>

#include "ptx/module.hpp"

namespace lanewise::ptx {

// Whether lanes that execute this instruction never reach the next one: bra, brx, ret, exit, trap,
// and calls of .noreturn functions and of __assertfail.
bool transfers_control(const Module& module, const Function& function,
                       const Instruction& instruction);

// Whether lanes can return or exit at the end of the block, or fall off the end of the function.
bool leaves_function(const Module& module, const Function& function, BlockId block);

// The distinct successors of each block: a branch's targets first, then the block that it falls
// through to. Leaving the function is no edge.
std::vector<std::vector<BlockId>> successors(const Module& module, const Function& function);

}  // namespace lanewise::ptx
