#include "ptx/costs.hpp"

#include "ptx/opcodes.hpp"

namespace lanewise::ptx {
namespace {

// About how many instructions ptxas expands these into.
constexpr double kIntegerDivision = 18;
constexpr double kDivisionByConstant = 4;
constexpr double kRefinement = 7;  // of a rounded quotient, reciprocal or root
constexpr double kCall = 20;

}  // namespace

double Costs::of(const Instruction& instruction) const {
  const Type type = instruction.type();
  const double words = bits_of(type) > 32 ? 2 : 1;
  switch (instruction.opcode) {
    case Opcode::mov:
    case Opcode::cvta: return 0;
    case Opcode::call: return kCall;
    case Opcode::neg:
    case Opcode::abs: return is_float(type) ? 0 : words * integer;
    case Opcode::div:
    case Opcode::rem:
      if (!is_float(type)) {
        return words * words * integer *
               (instruction.operands[2].is_literal() ? kDivisionByConstant : kIntegerDivision);
      }
      [[fallthrough]];
    case Opcode::rcp:
    case Opcode::sqrt:
      if (instruction.has(Modifier::approx) || instruction.has(Modifier::full)) break;
      return special_function + kRefinement * (type == Type::f64 ? f64 : f32);
    case Opcode::cvt:
      return is_float(type) || is_float(instruction.types[1]) ? conversion : integer;
    default: break;
  }
  using Class = InstructionClass;
  switch (class_of(instruction)) {
    case Class::f32:
    case Class::half: return f32;
    case Class::f64: return f64;
    case Class::special_function: return special_function;
    case Class::memory:
    case Class::atomic:
    case Class::texture: {
      const bool is_direct =
          !instruction.operands.empty() && instruction.operands.back().kind != Operand::Kind::reg;
      const Space space = instruction.space;
      if (space == Space::param || (space == Space::constant && is_direct)) return 0;
      return space == Space::shared ? shared_access : global_access;
    }
    default: return words * integer;
  }
}

}  // namespace lanewise::ptx
