// PTX text to a Module.
#pragma once

#include <string>
#include <string_view>

#include "ptx/module.hpp"

namespace lanewise::ptx {

// Throws InputError, at `name` and a line, for text that is malformed or over a limit. An
// instruction that is well formed but not known is kept, as Opcode::unknown, for the verifier to
// refuse along with its function alone.
Module parse(std::string_view text, std::string name);

}  // namespace lanewise::ptx
