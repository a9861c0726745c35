// What every entry point of the runtime API does around its own work: it locks the virtual device,
// turns exceptions into codes and messages, and keeps the calling thread's last error.
#pragma once

#include <cuda_runtime_api.h>

#include <mutex>

#include "cuda/device/failure.hpp"
#include "cuda/device/virtual_device.hpp"

// Defines the form of an entry point that programs built with --default-stream per-thread call. It
// is the same function: work runs when it is enqueued, whichever stream is the default one.
#define LANEWISE_PER_THREAD(name, suffix) \
  extern "C" decltype(name) name##suffix __attribute__((alias(#name)))

namespace lanewise::cuda {

// The name of an entry point; by default, of the function that calls `call`.
struct EntryName {
  EntryName(const char* name = __builtin_FUNCTION()) : text(name) {}
  const char* text;
};

enum class AfterFault : bool { fail, work };

cudaError_t& last_error();

// Marks the thread as being inside the runtime. A call from there, by a host function or a signal
// handler, is not permitted.
class Inside {
 public:
  Inside();
  Inside(const Inside&) = delete;
  Inside& operator=(const Inside&) = delete;
  ~Inside();
};

// Reports the exception that is being handled, and gives its code. `device` is null if that could
// not be made.
cudaError_t handle_exception(VirtualDevice* device, const char* entry) noexcept;

// Runs `body(device)`.
template <typename Body>
cudaError_t call(Body&& body, AfterFault after_fault = AfterFault::fail, EntryName name = {}) {
  VirtualDevice* device = nullptr;
  try {
    const Inside inside;
    device = &VirtualDevice::instance();
    const std::scoped_lock lock(device->mutex());
    const cudaError_t sticky = VirtualDevice::sticky_error();
    require(sticky == cudaSuccess || after_fault == AfterFault::work, sticky);
    body(*device);
    return cudaSuccess;
  } catch (const std::exception&) {
    return handle_exception(device, name.text);
  }
}

// For questions about the device, which have answers after a fault too.
template <typename Body>
cudaError_t query(Body&& body, EntryName name = {}) {
  return call(body, AfterFault::work, name);
}

// What a pointer from the program points at.
template <typename Value>
Value& pointee(Value* pointer) {
  require(pointer != nullptr);
  return *pointer;
}

inline void require_flags(unsigned long long flags, unsigned long long known) {
  require((flags & ~known) == 0);
}

inline void require_device(int ordinal) { require(ordinal == 0, cudaErrorInvalidDevice); }

}  // namespace lanewise::cuda
