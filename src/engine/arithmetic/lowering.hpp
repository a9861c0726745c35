// Turns a PTX instruction that only computes on registers into primitives.
#pragma once

#include <cstdint>
#include <initializer_list>

#include "engine/arithmetic/primitive.hpp"
#include "ptx/instruction.hpp"

namespace lanewise::engine {

// A value that a Builder has handed out.
struct Value {
  std::uint32_t id = 0;
  Width width = Width::none;
};

// What lowering asks of the decoder. Copies and unused results cost nothing: the decoder removes
// them, and evaluates primitives on constants ahead of time.
class Builder {
 public:
  virtual ~Builder() = default;

  virtual Value constant(std::uint64_t bits, Width width) = 0;
  virtual Value apply(Primitive primitive, std::initializer_list<Value> sources) = 0;

  // A scalar operand, at the width that `type` is stored in. A literal is converted to the type, a
  // wider register is cut to it, a variable gives its address, and `!` is applied to a predicate.
  // The value is the one from before the instruction, whatever has been assigned since.
  virtual Value source(const ptx::Operand& operand, ptx::Type type) = 0;

  // Writes a register or the sink. A register that is wider than `type` gets the value extended,
  // with its sign if the type is signed.
  virtual void assign(const ptx::Operand& destination, Value value, ptx::Type type) = 0;

  // The thread's carry flag, a predicate.
  virtual Value carry() = 0;
  virtual void set_carry(Value value) = 0;
};

// Lowers a verified instruction, ignoring its guard. Returns false if it is not arithmetic, or is a
// form that is not supported. A `mov` of type b128 is the decoder's own business.
bool lower_arithmetic(const ptx::Instruction& instruction, Builder& builder);

}  // namespace lanewise::engine
