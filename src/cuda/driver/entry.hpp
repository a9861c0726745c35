// What every entry point of the driver API does around its own work. The two APIs share their
// handles, most of their codes and many of their structures, so much of that work is a call of the
// runtime's function, in a private copy of the runtime.
#pragma once

#include <cuda_runtime_api.h>

// With this, cuda.h declares every version of a function under its symbol's own name.
#define __CUDA_API_VERSION_INTERNAL
#include <cuda.h>
#undef __CUDA_API_VERSION_INTERNAL

#include <bit>
#include <type_traits>

#include "cuda/device/contexts.hpp"
#include "cuda/runtime/entry.hpp"

namespace lanewise::cuda {

enum class Needs : std::uint8_t {
  nothing,
  driver,   // cuInit has been called; it works after a fault too
  device,   // and no kernel has faulted
  context,  // and the thread has a current context
};

// Runs `body`, with the device locked.
CUresult drive(Needs needs, Body body, EntryName name = {});

// Runs `runtime_call`, which calls the runtime API.
CUresult forward(Needs needs, FunctionRef<cudaError_t()> runtime_call, EntryName name = {});

// A value as the other API's type for the same thing.
template <typename To, typename From>
To as(From value) {
  if constexpr (requires(To to) { sizeof(*to) + sizeof(*value); }) {
    static_assert(sizeof(*std::declval<To>()) == sizeof(*value));
  }
  if constexpr (std::is_integral_v<To> && std::is_integral_v<From>) {
    return static_cast<To>(value);
  } else {
    return std::bit_cast<To>(value);  // NOLINT(bugprone-bitwise-pointer-cast): handles are opaque
  }
}

inline void* pointer_to(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

template <typename... Parameters, typename... Arguments>
cudaError_t call_as(cudaError_t (*function)(Parameters...), Arguments... arguments) {
  return function(as<Parameters>(arguments)...);
}

// The copy that a structure of the driver's describes.
struct CopyWork;
CopyWork copy_work(VirtualDevice& device, const CUDA_MEMCPY3D& given);

}  // namespace lanewise::cuda
