// Literals and constant expressions, evaluated as the PTX manual lays down: C's operators on
// 64-bit integers and doubles.
#pragma once

#include <cstdint>
#include <string_view>

#include "ptx/instruction.hpp"
#include "ptx/syntax/lexer.hpp"

namespace lanewise::ptx {

// An operand of kind integer, f32 or f64.
Operand parse_constant(Lexer& lexer);

std::int64_t parse_integer_constant(Lexer& lexer);

// The "+ 4" or "- 4" after a name, or 0 if there is none.
std::int64_t parse_offset(Lexer& lexer);

// One integer literal, up to `limit`. `what` names it in a message.
std::uint64_t parse_count(Lexer& lexer, std::string_view what, std::uint64_t limit = kNone);

}  // namespace lanewise::ptx
