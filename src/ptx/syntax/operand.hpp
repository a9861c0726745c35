// Reads one operand of an instruction.
#pragma once

#include "ptx/syntax/context.hpp"

namespace lanewise::ptx {

// Any operand but a label or a call's list. `instruction` has its mnemonic so far.
Operand parse_operand(ParseContext& context, const Instruction& instruction);

// The (a, b) of a call.
Operand parse_operand_list(ParseContext& context);

}  // namespace lanewise::ptx
