#include "ptx/opcodes.hpp"

#include <algorithm>

namespace lanewise::ptx {
namespace {

// The words of the table's columns.
enum Effect : std::uint8_t {
  pure = 0,
  reads = 1,
  writes = 2,
  convergent = 4,
  ordered = 8,
  control = 16
};
enum class Result : std::uint8_t { none, first };
struct ClassColumn {
  using enum InstructionClass;
  static constexpr auto by_type = static_cast<InstructionClass>(kInstructionClasses);
};

struct Row {
  InstructionClass instruction_class;
  unsigned effects;
  DivergenceRule divergence;
  Result result;
};

constexpr Row kRows[] = {
    {InstructionClass::other, reads | writes | convergent | ordered, DivergenceRule::always,
     Result::first},
#define OPCODE(identifier, spelling, instruction_class, effects, divergence, result, ...) \
  {ClassColumn::instruction_class, effects, DivergenceRule::divergence, Result::result},
#include "ptx/opcodes.def"
};

const Row& row_of(const Instruction& instruction) {
  return kRows[static_cast<int>(instruction.opcode)];
}

bool reads_changing_register(const Operand& operand) {
  if (operand.kind != Operand::Kind::special) return false;
  using enum Special;
  constexpr Special kChanging[] = {clock,          clock_hi, clock64, globaltimer, globaltimer_lo,
                                   globaltimer_hi, pm,       pm_64,   warpid,      smid};
  return std::ranges::count(kChanging, static_cast<Special>(operand.id)) != 0;
}

bool is_synchronizing_access(const Instruction& instruction) {
  using enum Modifier;
  return std::ranges::any_of(instruction.modifiers, [](Modifier modifier) {
    return modifier == volatile_ || modifier == relaxed || modifier == acquire ||
           modifier == release || modifier == mmio || modifier == async || modifier == cv;
  });
}

}  // namespace

InstructionClass class_of(const Instruction& instruction) {
  const InstructionClass listed = row_of(instruction).instruction_class;
  if (instruction.opcode == Opcode::wmma && !instruction.has(Modifier::mma)) {
    return InstructionClass::memory;
  }
  if (listed != ClassColumn::by_type) return listed;
  const Type type = info(instruction.types[instruction.opcode == Opcode::set ? 1 : 0]).element;
  if (!is_float(type)) return InstructionClass::integer;
  if (type == Type::f64) return InstructionClass::f64;
  return type == Type::f32 ? InstructionClass::f32 : InstructionClass::half;
}

std::string_view name_of(InstructionClass instruction_class) {
  constexpr std::string_view kNames[] = {
      "integer",          "f32",           "f64",    "half",    "conversion",
      "special_function", "memory",        "atomic", "texture", "control",
      "synchronization",  "warp_exchange", "move",   "tensor",  "other"};
  static_assert(std::size(kNames) == kInstructionClasses);
  return kNames[static_cast<int>(instruction_class)];
}

Effects effects_of(const Instruction& instruction) {
  const unsigned listed = row_of(instruction).effects;
  Effects effects{.reads_memory = (listed & reads) != 0,
                  .writes_memory = (listed & writes) != 0,
                  .convergent = (listed & convergent) != 0,
                  .ordered = (listed & ordered) != 0,
                  .control = (listed & control) != 0,
                  .writes_carry = instruction.has(Modifier::cc)};
  switch (instruction.opcode) {
    case Opcode::addc:
    case Opcode::subc:
    case Opcode::madc: effects.reads_carry = true; break;
    case Opcode::ld:
    case Opcode::st: effects.ordered = is_synchronizing_access(instruction); break;
    case Opcode::wmma:
      effects = {.reads_memory = instruction.has(Modifier::load),
                 .writes_memory = instruction.has(Modifier::store),
                 .convergent = true};
      break;
    case Opcode::mov:
    case Opcode::cvt:
      effects.ordered = std::ranges::any_of(instruction.operands, reads_changing_register);
      break;
    default: break;
  }
  return effects;
}

DivergenceRule divergence_rule(const Instruction& instruction) {
  if (instruction.opcode == Opcode::match && instruction.has(Modifier::all)) {
    return DivergenceRule::uniform;
  }
  return row_of(instruction).divergence;
}

bool varies_by_lane(Special special) {
  using enum Special;
  constexpr Special kVarying[] = {tid_x,       tid_y,       tid_z,       laneid,     lanemask_eq,
                                  lanemask_le, lanemask_lt, lanemask_ge, lanemask_gt};
  return std::ranges::count(kVarying, special) != 0;
}

bool writes_first_operand(const Instruction& instruction) {
  if (row_of(instruction).result == Result::none || instruction.operands.empty()) return false;
  switch (instruction.opcode) {
    case Opcode::bar:
    case Opcode::barrier: return instruction.has(Modifier::red);
    case Opcode::tcgen05: return instruction.has(Modifier::ld);
    case Opcode::wgmma: return instruction.has(Modifier::mma_async);
    default:
      return !instruction.operands[0].address &&
             instruction.operands[0].kind != Operand::Kind::tuple;
  }
}

}  // namespace lanewise::ptx
