// An instruction while it is being lowered.
//
// It notes which modifiers, types and operands the lowering has looked at. An instruction with
// anything left over is refused, so no part of one is ever silently ignored.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <optional>
#include <vector>

#include "engine/arithmetic/rounding.hpp"
#include "engine/arithmetic/term.hpp"

namespace lanewise::engine::lowering {

// Thrown for a form that has no lowering, and caught by lower_arithmetic.
struct Unsupported {};

inline void require(bool supported) {
  if (!supported) throw Unsupported{};
}

class Statement {
 public:
  Statement(const ptx::Instruction& instruction, Builder& builder)
      : instruction_(instruction), builder_(builder) {}

  ptx::Opcode opcode() const { return instruction_.opcode; }
  std::size_t operand_count() const { return instruction_.operands.size(); }

  // The type at `index`, or Type::none. The second form requires it to be one of `allowed`.
  ptx::Type type(std::size_t index = 0);
  ptx::Type type(std::initializer_list<ptx::Type> allowed, std::size_t index = 0);

  // Whether the instruction has the modifier, which the caller then must honour.
  bool take(ptx::Modifier modifier);
  std::optional<ptx::Modifier> take_any(std::initializer_list<ptx::Modifier> modifiers);
  ptx::Modifier take_one(std::initializer_list<ptx::Modifier> modifiers);  // one must be there
  Rounding take_rounding();  // .rn, .rz, .rm or .rp; to nearest if there is none

  const ptx::Operand& operand(std::size_t index);
  Term source(std::size_t index, ptx::Type type) { return source(operand(index), type); }
  Term source(const ptx::Operand& operand, ptx::Type type);
  Term carry() { return {&builder_, builder_.carry()}; }

  // Writes are held back until commit(). The first form writes operand 0.
  void assign(Term value, ptx::Type type) { assign(operand(0), value, type); }
  void assign(const ptx::Operand& destination, Term value, ptx::Type type);
  void set_carry(Term value) { carry_ = value.value; }

  void commit();

 private:
  struct Write {
    const ptx::Operand* destination;
    Value value;
    ptx::Type type;
  };

  const ptx::Instruction& instruction_;
  Builder& builder_;
  u64 seen_modifiers_ = 0;  // a bit for each position in the instruction's list
  u64 seen_operands_ = 0;
  u64 seen_types_ = 0;
  std::vector<Write> writes_;
  std::optional<Value> carry_;
};

}  // namespace lanewise::engine::lowering
