// From the words of PTX to the enumerations that stand for them. No word includes its dot.
#pragma once

#include <optional>
#include <string_view>

#include "ptx/instruction.hpp"

namespace lanewise::ptx {

std::optional<Opcode> find_opcode(std::string_view word);
std::optional<Modifier> find_modifier(std::string_view word);
std::optional<Type> find_type(std::string_view word);
std::optional<Space> find_space(std::string_view word);

// "%tid.x" or "%envreg3" as an operand. "%tid" is a vector of four, whose last element is zero.
std::optional<Operand> find_special(std::string_view name);

// An instruction with the opcode, space, types and modifiers of "ld.global.f32".
Instruction decode_mnemonic(std::string_view mnemonic);

}  // namespace lanewise::ptx
