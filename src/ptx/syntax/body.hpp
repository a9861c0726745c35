// Reads the body of a function and cuts it into basic blocks.
#pragma once

#include "ptx/syntax/context.hpp"

namespace lanewise::ptx {

// From the '{' to the matching '}', into context.function.
void parse_body(ParseContext& context);

}  // namespace lanewise::ptx
