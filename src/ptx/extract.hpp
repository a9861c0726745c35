// Cuts a module down to one kernel, so that ptxas spends no time on the others.
#pragma once

#include "ptx/module.hpp"

namespace lanewise::ptx {

// The kernel with the functions and variables that it can reach, each with its name, blocks and
// instructions as they were. Their ids change.
Module extract(const Module& module, FunctionId kernel);

}  // namespace lanewise::ptx
