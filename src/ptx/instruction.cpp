#include "ptx/instruction.hpp"

#include <bit>

namespace lanewise::ptx {
namespace {

double literal_value(const Operand& literal) {
  switch (literal.kind) {
    case Operand::Kind::f32: return std::bit_cast<float>(static_cast<std::uint32_t>(literal.value));
    case Operand::Kind::f64: return std::bit_cast<double>(literal.value);
    default: return static_cast<double>(literal.value);
  }
}

void collect_registers(const Operand& operand, std::vector<RegisterId>& registers) {
  if (operand.kind == Operand::Kind::reg) registers.push_back(operand.id);
  for (const Operand& element : operand.elements) collect_registers(element, registers);
}

bool is_second_space(Modifier modifier) {
  return modifier == Modifier::global || modifier == Modifier::shared ||
         modifier == Modifier::shared_cta || modifier == Modifier::shared_cluster;
}

}  // namespace

std::uint64_t literal_bits(const Operand& literal, Type type) {
  const auto bits = static_cast<std::uint64_t>(literal.value);
  const bool is_integer = literal.kind == Operand::Kind::integer;
  switch (type) {
    case Type::none: return bits;
    case Type::pred: return bits != 0;
    case Type::f64: return std::bit_cast<std::uint64_t>(literal_value(literal));
    case Type::b32:
      if (is_integer) break;
      [[fallthrough]];
    case Type::f32:
      if (literal.kind == Operand::Kind::f32) break;
      return std::bit_cast<std::uint32_t>(static_cast<float>(literal_value(literal)));
    default: break;
  }
  return bits_of(type) >= 64 ? bits : bits & ((1ULL << bits_of(type)) - 1);
}

std::vector<RegisterId> registers_read(const Instruction& instruction) {
  std::vector<RegisterId> registers;
  if (instruction.guard) registers.push_back(instruction.guard.predicate);
  // wgmma accumulates into its result.
  const bool skip_first = writes_first_operand(instruction) && instruction.opcode != Opcode::wgmma;
  for (const Operand& operand : std::span(instruction.operands).subspan(skip_first ? 1 : 0)) {
    collect_registers(operand, registers);
  }
  return registers;
}

std::vector<RegisterId> registers_written(const Instruction& instruction) {
  std::vector<RegisterId> registers;
  if (writes_first_operand(instruction)) collect_registers(instruction.operands[0], registers);
  return registers;
}

std::string_view name_of(Opcode opcode) {
  static constexpr std::string_view kNames[] = {
      "unknown",
#define OPCODE(identifier, spelling, ...) spelling,
#include "ptx/opcodes.def"
  };
  return kNames[static_cast<int>(opcode)];
}

std::string_view name_of(Modifier modifier) {
  static constexpr std::string_view kNames[] = {
#define MODIFIER(identifier, spelling) spelling,
#include "ptx/modifiers.def"
  };
  return kNames[static_cast<int>(modifier)];
}

std::string_view name_of(Special special) {
  static constexpr std::string_view kNames[] = {
#define SPECIAL(identifier, spelling, type) spelling,
#include "ptx/specials.def"
  };
  return kNames[static_cast<int>(special)];
}

Type type_of(Special special) {
  static constexpr Type kSpecialTypes[] = {
#define SPECIAL(identifier, spelling, type) Type::type,
#include "ptx/specials.def"
  };
  return kSpecialTypes[static_cast<int>(special)];
}

std::string mnemonic(const Instruction& instruction) {
  if (instruction.opcode == Opcode::unknown) return instruction.spelling;
  const std::vector<Modifier>& modifiers = instruction.modifiers;
  const WordOrder& order = instruction.word_order;
  const std::size_t space_at =
      std::min<std::size_t>(order.modifiers_before_space,
                            std::ranges::find_if(modifiers, is_second_space) - modifiers.begin());
  const std::size_t types_at =
      std::min<std::size_t>(order.modifiers_before_types, modifiers.size());

  std::string text(name_of(instruction.opcode));
  const auto append = [&](std::string_view word) { text.append(".").append(word); };
  for (std::size_t at = 0; at <= modifiers.size(); ++at) {
    if (at == space_at && instruction.space != Space::generic) {
      constexpr std::string_view kQualifiers[] = {"", "::cta", "::entry", "::func"};
      append(name_of(instruction.space));
      text += kQualifiers[static_cast<int>(order.space_qualifier)];
    }
    for (const Type type : instruction.types) {
      if (at == types_at && type != Type::none) append(info(type).name);
    }
    if (at < modifiers.size()) append(name_of(modifiers[at]));
  }
  return text;
}

}  // namespace lanewise::ptx
