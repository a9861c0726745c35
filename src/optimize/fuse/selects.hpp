// Writes the instructions that give each arm's threads their own operand.
#pragma once

#include <map>
#include <tuple>

#include "optimize/fuse/arms.hpp"

namespace lanewise::optimize {

// It remembers what it has selected, so all that it writes must run in that order.
class Selector {
 public:
  // `side` holds in the threads of the first arm.
  explicit Selector(RegisterId side) : side_(side) {}

  // Each operand is a register, the bits of a literal, or a variable's address, with any offset.
  // The result is a register without one, and may be negated only if it is a predicate.
  ptx::Operand select(Builder build, const ptx::Operand& first, const ptx::Operand& second,
                      ptx::Type type);

  // Selections from this register are out of date.
  void note_write(RegisterId reg) { ++versions_[reg]; }

 private:
  using Key = std::tuple<ptx::Operand::Kind, bool, std::uint32_t, std::int64_t, unsigned>;

  Key key_of(const ptx::Operand& operand);

  RegisterId side_;
  std::map<RegisterId, unsigned> versions_;
  std::map<std::tuple<Key, Key, ptx::Type>, ptx::Operand> known_;
};

}  // namespace lanewise::optimize
