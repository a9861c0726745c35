#include "optimize/fuse/forms.hpp"

#include <bit>
#include <utility>

#include "transform/rounding.hpp"

namespace lanewise::optimize {
namespace {

using ptx::Instruction;
using ptx::Modifier;
using ptx::Opcode;
using ptx::Operand;
using ptx::Type;

Operand literal_of_type(Type type, int value) {
  if (type != Type::f32) return {.kind = Operand::Kind::integer, .value = value};
  // Adding -0 changes nothing, not even the sign of a zero.
  const float real = value == 0 ? -0.0F : static_cast<float>(value);
  return {.kind = Operand::Kind::f32, .value = std::bit_cast<std::uint32_t>(real)};
}

void mirror(Modifier& comparison) {
  using enum Modifier;
  constexpr std::pair<Modifier, Modifier> kMirrors[] = {{lt, gt}, {le, ge},   {lo, hi},
                                                        {ls, hs}, {ltu, gtu}, {leu, geu}};
  for (const auto& [less, greater] : kMirrors) {
    if (comparison != less && comparison != greater) continue;
    comparison = comparison == less ? greater : less;
    return;
  }
}

}  // namespace

std::optional<Instruction> swapped(Instruction instruction) {
  // Of two NaNs in double precision, the result is the first.
  const bool keeps_nans = instruction.type() == Type::f64 || instruction.types[1] != Type::none;
  switch (instruction.opcode) {
    case Opcode::setp: std::ranges::for_each(instruction.modifiers, mirror); break;
    case Opcode::min:
    case Opcode::max:
      if (ptx::is_float(instruction.type())) return std::nullopt;
      break;
    case Opcode::add:
    case Opcode::mul:
    case Opcode::mad:
    case Opcode::fma:
    case Opcode::and_:
    case Opcode::or_:
    case Opcode::xor_:
      if (keeps_nans) return std::nullopt;
      break;
    default: return std::nullopt;
  }
  std::swap(instruction.operands[1], instruction.operands[2]);
  return instruction;
}

std::optional<Instruction> as_multiply_add(Instruction instruction) {
  const Type type = instruction.type();
  const bool is_real = type == Type::f32 && instruction.has(Modifier::rn);
  const bool is_whole = type == Type::u32 || type == Type::s32 || type == Type::b32;
  const auto is_plain = [](Modifier modifier) {
    return modifier == Modifier::rn || modifier == Modifier::ftz || modifier == Modifier::lo;
  };
  if (!(is_real || is_whole) || instruction.types[1] != Type::none ||
      !std::ranges::all_of(instruction.modifiers, is_plain))
    return std::nullopt;

  std::vector<Operand>& operands = instruction.operands;
  switch (instruction.opcode) {
    case Opcode::add:
    case Opcode::sub:
      operands = {operands[0], operands[2],
                  literal_of_type(type, instruction.opcode == Opcode::add ? 1 : -1), operands[1]};
      break;
    case Opcode::shl:
      if (operands[2].kind != Operand::Kind::integer || operands[2].value < 0 ||
          operands[2].value > 31)
        return std::nullopt;
      operands[2].value = std::int64_t{1} << operands[2].value;
      [[fallthrough]];
    case Opcode::mul: operands.push_back(literal_of_type(type, 0)); break;
    default: return std::nullopt;
  }
  instruction.opcode = is_real ? Opcode::fma : Opcode::mad;
  instruction.word_order = {};
  if (is_whole) {
    instruction.types[0] = Type::s32;
    instruction.modifiers = {Modifier::lo};
  }
  return instruction;
}

Type type_of_literal(const Instruction& instruction, std::size_t operand) {
  const Type type = instruction.type();
  const bool has_literals = !ptx::is_float(type) || type == Type::f32 || type == Type::f64;
  if (!has_literals || ptx::is_packed(type) || ptx::bits_of(type) > 64) return Type::none;
  switch (instruction.opcode) {
    case Opcode::mad:
      if (operand != 3 || !instruction.has(Modifier::wide)) return type;
      return ptx::bits_of(type) == 16 ? Type::b32 : Type::b64;
    case Opcode::shl:
    case Opcode::shr: return operand == 2 ? Type::u32 : type;
    case Opcode::bfe: return operand >= 2 ? Type::u32 : type;
    case Opcode::setp:
    case Opcode::selp: return operand == 3 ? Type::pred : type;
    case Opcode::st:
    case Opcode::red: return operand == 1 ? type : Type::none;
    case Opcode::atom: return operand == 2 ? type : Type::none;
    // ptxas turns a division by a constant into something far cheaper.
    case Opcode::div:
    case Opcode::rem:
      return operand == 2 && (!ptx::is_float(type) || transform::is_approximate(instruction))
                 ? Type::none
                 : type;
    case Opcode::mov: return instruction.operands[1].elements.empty() ? type : Type::none;
    case Opcode::add:
    case Opcode::sub:
    case Opcode::mul:
    case Opcode::fma:
    case Opcode::min:
    case Opcode::max:
    case Opcode::and_:
    case Opcode::or_:
    case Opcode::xor_: return instruction.types[1] == Type::none ? type : Type::none;
    default: return Type::none;
  }
}

}  // namespace lanewise::optimize
