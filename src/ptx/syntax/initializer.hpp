// Reads the initial value of a variable.
#pragma once

#include "ptx/syntax/context.hpp"

namespace lanewise::ptx {

// Starts after the '='. It sets the variable's bytes and relocations, and its first dimension if
// that was left out.
void parse_initializer(ParseContext& context, Variable& variable);

}  // namespace lanewise::ptx
