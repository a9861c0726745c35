// A Module to PTX text that ptxas accepts and that parses back to the same module.
#pragma once

#include <string>

#include "ptx/module.hpp"

namespace lanewise::ptx {

std::string print(const Module& module);

// One instruction with its guard, without indentation or the semicolon.
std::string print(const Module& module, const Function& function, const Instruction& instruction);

}  // namespace lanewise::ptx
