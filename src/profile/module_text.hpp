// The PTX texts that a program's module is made from. A profile keeps these and not the module, so
// its line numbers are those of the user's own PTX.
#pragma once

#include <string>
#include <vector>

#include "ptx/module.hpp"
#include "toolchain/loader.hpp"

namespace lanewise::profile {

using toolchain::PtxText;

struct ModuleText {
  std::vector<PtxText> units;         // linked, if there are several
  std::vector<PtxText> replacements;  // their kernels stand in for those of the same name
};

// Parses, links and replaces. Throws InputError.
ptx::Module assemble(const ModuleText& text);

// Makes the kernels of `replacement` that `module` also has run in place of the module's own, and
// returns their names. They keep their own device functions and shared memory, and use the module's
// __device__ and __constant__ variables. Throws InputError if parameters or variables do not match.
std::vector<std::string> replace_kernels(ptx::Module& module, ptx::Module replacement);

}  // namespace lanewise::profile
