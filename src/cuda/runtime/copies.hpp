// The runtime's ways to describe a copy or a fill, each brought to a box and its placements.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <optional>

#include "cuda/device/work.hpp"
#include "cuda/runtime/entry.hpp"

// The entry point of a copy or a fill, and its form that takes a stream. `work` may use `device`
// and the parameters.
#define LANEWISE_TRANSFER(blocking, in_stream, parameters, work)                             \
  cudaError_t blocking(LANEWISE_LIST parameters) {                                           \
    return call([&](VirtualDevice& device) { transfer_in_order(device, kBlocking, work); }); \
  }                                                                                          \
  cudaError_t in_stream(LANEWISE_LIST parameters, cudaStream_t stream) {                     \
    return call([&](VirtualDevice& device) { transfer_in_order(device, stream, work); });    \
  }

namespace lanewise::cuda {

// The stream of an asynchronous call, or nothing for a call that synchronises.
using Order = std::optional<cudaStream_t>;
inline constexpr Order kBlocking = std::nullopt;

void transfer_in_order(VirtualDevice& device, Order order, const CopyWork& work);
void transfer_in_order(VirtualDevice& device, Order order, const FillWork& work);

CopyWork copy_work(Placement to, Placement from, const Box& box, cudaMemcpyKind kind);
CopyWork copy_work(VirtualDevice& device, const cudaMemcpy3DParms& given);
CopyWork copy_to_symbol(VirtualDevice& device, const void* symbol, const void* from,
                        std::size_t bytes, std::size_t offset, cudaMemcpyKind kind);
CopyWork copy_from_symbol(VirtualDevice& device, void* to, const void* symbol, std::size_t bytes,
                          std::size_t offset, cudaMemcpyKind kind);

// `position.x` is in bytes.
Placement place_3d(const cudaPitchedPtr& pitched, cudaPos position, const Box& box,
                   cudaError_t bad_pitch = cudaErrorInvalidPitchValue);

FillWork fill_work(const cudaMemsetParams& given);

}  // namespace lanewise::cuda
