// Shuffles of a whole warp as vector code. collectives.hpp is the reference, and serves the rest.
#pragma once

#include "engine/code.hpp"

namespace lanewise::engine {

// A handler that ends its segment, and does the shuffle at its site if all 32 lanes are there. Null
// for other collectives, and for a target without vector code.
Handler find_shuffle_handler(Collective collective, SimdTarget target);

}  // namespace lanewise::engine
