// Puts other kernels in place of a module's own: --replace.
#pragma once

#include "ptx/module.hpp"

namespace lanewise::profile {

// The kernels of `replacement` that `module` also has take their place. They keep their own device
// functions and shared memory, and use the module's __device__ and __constant__ variables. False if
// the two have no kernel in common. Throws InputError if parameters or variables do not match.
bool replace_kernels(ptx::Module& module, ptx::Module replacement);

}  // namespace lanewise::profile
