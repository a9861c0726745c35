#include "cuda/device/handles.hpp"

#include <atomic>
#include <cstdint>

namespace lanewise::cuda {

void* new_handle() {
  // Small values have meanings of their own, such as cudaStreamLegacy. A kernel's handle must also
  // differ from the address of every host stub, so handles lie above all of a program's memory.
  constexpr std::uintptr_t kStep = 16;
  static std::atomic<std::uintptr_t> last = std::uintptr_t{1} << 52;
  return reinterpret_cast<void*>(last += kStep);
}

}  // namespace lanewise::cuda
