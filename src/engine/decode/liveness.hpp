// When each value of a function is alive, for one thread.
#pragma once

#include <cstdint>
#include <vector>

#include "engine/decode/micro.hpp"

namespace lanewise::engine {

struct Lifetime {
  // The n-th micro-operation in program order reads at 2n and writes at 2n + 1. One interval covers
  // all the times at which the value is alive; it is empty for a value that nothing mentions.
  std::uint32_t first = ptx::kNone;
  std::uint32_t last = 0;
  std::uint32_t writes = 0;
  bool outlives_segment = false;  // other lanes of the warp may run while it is alive
  bool unwritten = false;         // some path reads it before it is written

  // Written in one place, which comes before every read.
  bool is_stable() const { return writes == 1 && !unwritten; }
};

std::vector<Lifetime> find_lifetimes(const MicroFunction& function);

}  // namespace lanewise::engine
