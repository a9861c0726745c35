// Writes new instructions at the end of a block's code.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "transform/flow.hpp"

namespace lanewise::transform {

ptx::Operand register_operand(ptx::RegisterId id, bool negated = false);
ptx::Operand literal(std::int64_t value);
ptx::Operand special(ptx::Special first, unsigned dimension = 0);
ptx::Operand address(ptx::Operand base, std::int64_t offset = 0);

// The predicate under which the instruction runs, or the literal 1.
ptx::Operand guard_of(const ptx::Instruction& instruction);

// The type of a register that holds such a value: pred, b16, b32 or b64.
ptx::Type untyped(ptx::Type type);

// "selp.b32", from "selp" and the type.
std::string with_type(std::string_view mnemonic, ptx::Type type);

class Builder {
 public:
  // The instructions get the line and the origin of `place`, or else the function's line.
  Builder(Flow& flow, ptx::BlockId block, const ptx::Instruction& place = {})
      : flow_(&flow),
        block_(block),
        line_(place.line != 0 ? place.line : flow.function.line),
        origin_(place.origin) {}

  void emit(std::string_view mnemonic, std::vector<ptx::Operand> operands, ptx::Guard guard = {});

  // Emits an instruction that writes a new register, of the type that its mnemonic implies.
  ptx::Operand compute(std::string_view mnemonic, std::vector<ptx::Operand> sources);

  // A register that holds the operand's value, and needs neither negation nor an offset.
  ptx::Operand in_register(const ptx::Operand& value, ptx::Type type);

  // The conjunction of two predicates, each of which may be negated or a literal.
  ptx::Operand both(const ptx::Operand& first, const ptx::Operand& second);

  // The number of a thread in its block, or of a block in its grid, x varying fastest.
  ptx::Operand linear_id(ptx::Special id_x, ptx::Special size_x, unsigned rank);

  // The global address that the first 8 bytes of a kernel's parameter hold.
  ptx::Operand global_pointer(const ptx::Operand& parameter);

 private:
  Flow* flow_;
  ptx::BlockId block_;
  std::uint32_t line_;
  std::uint32_t origin_;
};

}  // namespace lanewise::transform
