// Which unit of an SM runs a machine instruction, and for how long.
#pragma once

#include <cstdint>

#include "model/device.hpp"
#include "model/prediction.hpp"
#include "toolchain/sass.hpp"

namespace lanewise::model {

enum class MemoryPath : std::uint8_t {
  none,
  global,
  shared,
  generic,
  local,
  constant,  // through an index
  texture,
  shuffle,
};

struct Operation {
  Bound pipe = Bound::issue;  // which stands for none but the scheduler
  double cycles = 0;          // of that pipe in the whole SM, for one warp
  double latency = 0;         // of a result that a scoreboard waits for, unless it is memory's
  double flops = 0;           // for each lane
  double energy = 0;          // for each lane, in FP32 instructions

  MemoryPath path = MemoryPath::none;
  bool is_store = false;
  bool is_atomic = false;
  unsigned bytes = 4;  // for each lane
};

Operation operation_of(const toolchain::SassInstruction& instruction, const Rates& rates);

}  // namespace lanewise::model
