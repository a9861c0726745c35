// What an instruction does, as far as analyses and reports need to know: the columns of
// opcodes.def, refined by the instruction's modifiers and types.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "ptx/instruction.hpp"

namespace lanewise::ptx {

// The rows of a profile's instruction mix.
enum class InstructionClass : std::uint8_t {
  integer,  // with logic, bit fields, and comparisons of integers
  f32,
  f64,
  half,  // f16 and bf16
  conversion,
  special_function,  // roots, reciprocals, exponentials and trigonometry
  memory,
  atomic,
  texture,
  control,
  synchronization,
  warp_exchange,
  move,  // with selections and address conversions
  tensor,
  other,
};
inline constexpr std::size_t kInstructionClasses = std::size_t(InstructionClass::other) + 1;

InstructionClass class_of(const Instruction& instruction);

// The enumerator's own name: "special_function".
std::string_view name_of(InstructionClass instruction_class);

// What an instruction does besides computing its results from its operands.
struct Effects {
  bool reads_memory = false;
  bool writes_memory = false;
  // It involves other threads, so it may not be cloned, merged or moved across a divergent branch.
  bool convergent = false;
  // It keeps its place among memory accesses and is never dropped: fences, volatile accesses, reads
  // of a clock.
  bool ordered = false;
  bool control = false;  // bra, brx, ret, exit and trap; see transfers_control() for calls
  bool reads_carry = false;
  bool writes_carry = false;

  bool operator==(const Effects&) const = default;
  bool is_pure() const { return *this == Effects{}; }
};

// A call, and an unknown instruction, may do anything to memory and other threads.
Effects effects_of(const Instruction& instruction);

// Whether lanes that execute an instruction together get the same results.
enum class DivergenceRule : std::uint8_t {
  operands,  // they do if every operand, and any carry that it reads, is uniform
  always,    // not in general: atom, match.any, elect, matrix fragments
  uniform,   // they do whatever the data, given a uniform member mask: vote, redux, bar.red
  load,      // they do if the address is uniform and not in memory that is a thread's own
  shuffle,   // they do if the value is uniform, or if all read the same lane
  call,      // it depends on the callee
};

DivergenceRule divergence_rule(const Instruction& instruction);

// Whether the lanes of a warp may read different values from a special register.
bool varies_by_lane(Special special);

}  // namespace lanewise::ptx
