// Reads the declaration or definition of a kernel or function, and .alias.
#pragma once

#include "ptx/syntax/context.hpp"

namespace lanewise::ptx {

// Starts at .entry or .func.
void parse_function(ParseContext& context, Linkage linkage);

// Starts after .alias.
void parse_alias(ParseContext& context);

}  // namespace lanewise::ptx
