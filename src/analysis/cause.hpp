// Why a value is not uniform, and the places in the code that an explanation goes through.
#pragma once

#include <cstdint>
#include <vector>

#include "analysis/value.hpp"
#include "ptx/place.hpp"

namespace lanewise::analysis {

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
  ptx::Place site;  // of a value that no instruction makes, the first instruction that uses it
  Reason reason = Reason::operand;
  Value value;
};

struct Explanation {
  std::vector<Link> links;  // from the source on
  bool abridged = false;    // links are missing after the first
};

}  // namespace lanewise::analysis
