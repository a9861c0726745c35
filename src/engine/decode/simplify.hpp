// Takes work out of a function's micro-operations. Counts are kept by segment and by access, so
// they do not change.
#pragma once

#include <vector>

#include "engine/decode/micro.hpp"
#include "engine/decode/uniforms.hpp"

namespace lanewise::engine {

// Moves what is the same for a whole block into uniforms, folds address arithmetic into accesses,
// and removes copies and unused results.
void simplify(MicroFunction& function, Uniforms& uniforms, std::vector<Site>& sites);

// Brings operands into the forms that the target has handlers for.
void legalize(MicroFunction& function, Uniforms& uniforms, std::vector<Site>& sites,
              SimdTarget target);

// Bit i is set if source i is a uniform.
unsigned uniform_sources(const Micro& micro);

}  // namespace lanewise::engine
