// What a program has said about the pages of one range of managed memory. There is one memory, so
// advice moves nothing; it is kept for the program to read back.
#pragma once

#include <driver_types.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/memory.hpp"

namespace lanewise::cuda {

// Throws unless the location is the device or the host, and gives it in the form that is reported.
cudaMemLocation checked_location(cudaMemLocation location);

struct PageAdvice {
  bool read_mostly = false;
  bool accessed_by_device = false;
  bool accessed_by_host = false;
  cudaMemLocation preferred{cudaMemLocationTypeInvalid, cudaInvalidDeviceId};
  cudaMemLocation last_prefetch{cudaMemLocationTypeInvalid, cudaInvalidDeviceId};
};

class RegionAdvice {
 public:
  explicit RegionAdvice(const engine::Region& region);

  // The pages that a range inside the region touches.
  std::span<PageAdvice> pages(std::uint64_t address, std::size_t bytes);

 private:
  std::uint64_t begin_;
  std::vector<PageAdvice> pages_;
};

void advise(std::span<PageAdvice> pages, cudaMemoryAdvise advice, cudaMemLocation location);

// Fills `values` with what holds for all of the pages, as cudaMemRangeGetAttribute does.
void read_advice(std::span<const PageAdvice> pages, cudaMemRangeAttribute attribute,
                 std::span<std::int32_t> values);

}  // namespace lanewise::cuda
