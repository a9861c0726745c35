// Lets a loop that only counts jump to its last iteration, so that a slice takes a few steps where
// its kernel takes thousands.
#pragma once

#include <optional>
#include <vector>

#include "ptx/module.hpp"

namespace lanewise::regroup {

// `body` is a loop of one block, without its branch, that goes round while `repeats` holds. The
// result is code for the back edge that does the work of all further iterations but the last. There
// is none unless every value that is carried round grows by a constant, and the test compares one
// of those with a fixed bound.
std::optional<std::vector<ptx::Instruction>> skip_iterations(ptx::Function& function,
                                                             std::vector<ptx::Instruction>& body,
                                                             ptx::Guard repeats);

}  // namespace lanewise::regroup
