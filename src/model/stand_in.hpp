// A device as a target's run sees it.
#pragma once

#include "model/occupancy.hpp"
#include "target/gpu.hpp"

namespace lanewise::model {

inline target::Gpu stand_in(const Device& device) {
  return {
      device.architecture, device.sm_count, device.shared_bytes_per_block_opt_in,
      device.memory_bytes, [device](std::uint32_t threads, std::uint64_t shared_bytes) {
        return occupancy(device, {.threads = threads, .shared_bytes = shared_bytes}).blocks_per_sm;
      }};
}

}  // namespace lanewise::model
