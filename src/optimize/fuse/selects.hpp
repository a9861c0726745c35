// Writes the instructions that give each arm's threads their own operand.
#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "optimize/flow.hpp"

namespace lanewise::optimize {

// It remembers what it has selected, so all that it writes must run in that order.
class Selector {
 public:
  // `side` holds in the threads of the first arm.
  Selector(Flow& flow, RegisterId side) : flow_(&flow), side_(side) {}

  // Where the next instructions go, and whose line they get.
  void move_to(BlockId block, const ptx::Instruction& place);

  // Each operand is a register, the bits of a literal, or a variable's address, with any offset.
  // The result is a register without one, and may be negated only if it is a predicate.
  ptx::Operand select(const ptx::Operand& first, const ptx::Operand& second, ptx::Type type);

  // The same, never negated.
  RegisterId plain(const ptx::Operand& value, ptx::Type type);

  RegisterId both(const ptx::Operand& first, const ptx::Operand& second);

  // Selections from this register are out of date.
  void note_write(RegisterId reg) { ++versions_[reg]; }

 private:
  using Key = std::tuple<ptx::Operand::Kind, bool, std::uint32_t, std::int64_t, unsigned>;

  Key key_of(const ptx::Operand& operand);
  RegisterId emit(ptx::Opcode opcode, ptx::Type type, std::vector<ptx::Operand> sources);
  ptx::Operand select_predicate(const ptx::Operand& first, const ptx::Operand& second);

  Flow* flow_;
  RegisterId side_;
  BlockId block_ = 0;
  ptx::Instruction place_;
  std::map<RegisterId, unsigned> versions_;
  std::map<std::tuple<Key, Key, ptx::Type>, ptx::Operand> known_;
};

}  // namespace lanewise::optimize
