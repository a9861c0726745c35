// The words of a finding: what is wrong at a line, and what to try.
#pragma once

#include <cstdint>
#include <string>

#include "engine/counters.hpp"
#include "findings/lost_lanes.hpp"
#include "profile/metrics.hpp"

namespace lanewise::findings {

struct Explanation {
  std::string title;  // a word or two
  std::string problem;
  std::string advice;
};

// The divergent branches of one line.
struct DivergenceEvidence {
  Split split = Split::one_arm;
  bool depends_on_data = false;
  std::uint64_t branches = 0;
  std::uint64_t divergent = 0;
  double lanes_under = 0;
  double lost = 0;  // warp instructions
};

// The wasteful accesses of one line, in one memory and direction.
struct TrafficEvidence {
  profile::Memory memory = profile::Memory::global;
  profile::Direction direction = profile::Direction::load;
  engine::Traffic traffic;
  bool depends_on_data = false;  // the address does
  bool in_records = false;       // each thread also touches the words next to this one
};

Explanation explain(const DivergenceEvidence& evidence);
Explanation explain(const TrafficEvidence& evidence);
Explanation explain_partial_warps(std::uint64_t threads_per_block, double lost);

}  // namespace lanewise::findings
