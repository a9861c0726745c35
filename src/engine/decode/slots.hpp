// Packs a function's values into a frame, so that a warp's state stays in the cache.
#pragma once

#include <cstdint>
#include <vector>

#include "engine/decode/micro.hpp"

namespace lanewise::engine {

// Lanes that wait elsewhere in the function keep their values in the same slots as those that run,
// so writes are masked. Temporaries that die within their segment have slots of their own, and
// need no mask.
struct FramePlan {
  std::vector<std::uint32_t> offsets;  // for each value
  std::vector<bool> is_temporary;
  std::vector<Slot> unwritten;
  std::uint32_t bytes = 0;
  std::uint32_t most_live_words = 0;

  Slot slot_of(Value value) const {
    return {is_uniform(value) ? uniform_index(value) : offsets[value.id], value.width,
            is_uniform(value)};
  }
};

FramePlan plan_frame(const MicroFunction& function);

}  // namespace lanewise::engine
