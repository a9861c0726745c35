// The sizes of a function's results and parameters, on which callers and callees must agree.
#pragma once

#include <cstdint>
#include <vector>

#include "ptx/module.hpp"

namespace lanewise::ptx {

inline constexpr std::uint64_t kAnySize = 0;  // a parameter that is an array with no size

struct Signature {
  std::vector<std::uint64_t> results;  // in bits
  std::vector<std::uint64_t> parameters;

  bool operator==(const Signature&) const = default;
};

Signature signature_of(const Function& function);
// For a .callprototype. A .calltargets has the signatures of its targets.
Signature signature_of(const Prototype& prototype);

// The size of one of the function's registers, vectors of registers, or variables.
std::uint64_t bits_passed(const Function& function, const Operand& operand);

}  // namespace lanewise::ptx
