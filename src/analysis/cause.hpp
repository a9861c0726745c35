// Why a value is not uniform, and the places in the code that an explanation goes through.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "analysis/value.hpp"
#include "ptx/module.hpp"

namespace lanewise::analysis {

struct Site {
  ptx::FunctionId function = 0;
  ptx::BlockId block = 0;
  std::uint32_t instruction = 0;  // in the block

  auto operator<=>(const Site&) const = default;
};

inline const ptx::Instruction& instruction_at(const ptx::Module& module, const Site& site) {
  return module.functions[site.function].blocks[site.block].instructions[site.instruction];
}

enum class Reason : std::uint8_t {
  // Where divergence starts.
  special_register,
  per_lane_result,  // an atomic, a shuffle, a matrix fragment
  local_memory,
  generic_memory,
  volatile_memory,
  unknown_instruction,
  unknown_callee,
  undefined,
  // Data dependence.
  operand,
  address,
  argument,
  result,
  // Sync dependence.
  branch,  // the choice itself
  join,
  guard,
  loop_exit,
  mixed,
  staggered,
};

struct Link {
  Site site;  // of a value that no instruction makes, the first instruction that uses it
  Reason reason = Reason::operand;
  Value value;
};

struct Explanation {
  std::vector<Link> links;  // from the source on
  bool abridged = false;    // links are missing after the first
};

}  // namespace lanewise::analysis
