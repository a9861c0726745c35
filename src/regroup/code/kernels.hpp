// What the regrouped kernel and the slice have in common.
#pragma once

#include <string>

#include "transform/flow.hpp"

namespace lanewise::regroup {

// Drops the promises that the lanes of a warp agree: `.uni` on a choice or a call, and `ldu`.
void forget_uniformity(transform::Flow& flow);

// Gives the kernel a name, and its parameters the names that nvcc would. Then adds it to the
// module, in place of an earlier header's.
ptx::FunctionId add_kernel(ptx::Module& module, ptx::Function kernel, const std::string& name);

}  // namespace lanewise::regroup
