// The little that running a target needs to know of the chosen GPU.
#pragma once

#include <cstdint>
#include <functional>

namespace lanewise::target {

struct Gpu {
  std::uint32_t architecture = 80;
  std::uint32_t multiprocessors = 0;
  std::uint32_t shared_bytes_per_block = 0;  // the most that a kernel can opt in to
  std::uint64_t memory_bytes = 0;
  // How many blocks of this size a multiprocessor holds at once.
  std::function<std::uint32_t(std::uint32_t threads, std::uint64_t shared_bytes)> resident_blocks;
};

}  // namespace lanewise::target
