// The forms that an opcode may take, read from the last column of opcodes.def.
//
// A row is a list of forms, `WORDS : OPERANDS; ...`. A form with no colon has the operands of the
// next one that has.
//
// WORDS are the mnemonic's, in groups: `rn|rz` is one of the two, and `rn|rz?` one or none. Types
// come in the order given, and all else in any order. `^global` is a second state space, and `...`
// stands for any further words.
//
// An OPERAND is one of
//   [] [global] [any]  an address in the instruction's space, in the one named, or in any
//   [,]                a texture or surface with its coordinates
//   label, labels      a label, or a .branchtargets
//   any                a register or literal of any type
//   ...                any further operands
//   T, U, u32          a value of the instruction's first type, its second, or the type named
//   W, H, Q            a value twice as wide as T, half as wide, or a quarter as wide
// followed by any of
//   +  may be a wider register        *    a vector of the length that .v2, .v4 or .v8 gives
//   _  may be the sink                {2}  a vector of that length; {} of any, or a scalar
//   %  may be a special register      |p   may have a predicate after a bar; |P must
//   &  may be a symbol's address      .1   may have the selector of a video instruction with that
//   -  may be negated                      many lanes
//   #  must be a literal              <16  if a literal, below 16; (4 8) if a literal, one of these
// and last by `?` if it may be left out, or `?a|b` if it stands exactly when one of those modifiers
// does.
#pragma once

#include <bitset>
#include <cstdint>
#include <optional>
#include <vector>

#include "ptx/instruction.hpp"

namespace lanewise::ptx {

struct ModifierGroup {
  std::vector<Modifier> choices;
  bool optional = false;
};

struct OperandRule {
  enum class Shape : std::uint8_t { value, address, tuple, label, labels };
  enum class Partner : std::uint8_t { none, optional, required };
  static constexpr unsigned kAnyLength = 0;
  static constexpr unsigned kInstructionLength = ~0U;

  Shape shape = Shape::value;
  char type_letter = 0;        // T, U, W, H or Q; otherwise
  Type type = Type::none;      // the type named, or none for any
  std::optional<Space> space;  // of an address, if it is not the instruction's
  bool any_space = false;
  unsigned length = 1;
  unsigned selector_lanes = 0;
  Partner partner = Partner::none;
  bool wider = false;
  bool sink = false;
  bool special = false;
  bool symbol = false;
  bool negated = false;
  bool literal = false;
  bool optional = false;
  std::uint64_t below = 0;  // 0 for no bound
  std::vector<std::int64_t> values;
  std::vector<Modifier> only_with;
};

struct Form {
  using TypeSet = std::bitset<std::size(kTypes)>;
  using SpaceSet = std::bitset<static_cast<int>(Space::tex) + 1>;

  std::vector<TypeSet> types;
  SpaceSet spaces{1ULL << static_cast<int>(Space::generic)};
  std::vector<ModifierGroup> modifiers;
  bool more_words = false;
  std::vector<OperandRule> operands;
  bool more_operands = false;
};

// None for Opcode::unknown.
const std::vector<Form>& forms_of(Opcode opcode);

}  // namespace lanewise::ptx
