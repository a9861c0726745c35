// One piece of work for a stream. It runs at once, or becomes a node of a graph.
#pragma once

#include <driver_types.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "cuda/device/launch.hpp"
#include "cuda/device/registry.hpp"
#include "cuda/device/transfer.hpp"

namespace lanewise::cuda {

struct KernelWork {
  const void* handle = nullptr;  // as the program named the kernel
  Symbol symbol;
  LaunchRequest request;
  std::map<cudaLaunchAttributeID, cudaLaunchAttributeValue> hints;  // kept to be read back
  std::vector<void*> arguments;                                     // likewise
};

struct CopyWork {
  Placement to;
  Placement from;
  Box box;
  std::optional<cudaMemcpy3DParms> given;  // to be read back
};

struct FillWork {
  Placement to;
  Box box;
  std::uint32_t value = 0;
  unsigned value_bytes = 1;
};

struct ChildWork {
  cudaGraph_t graph = nullptr;  // the node owns it
};

struct EmptyWork {};

struct WaitWork {
  cudaEvent_t event = nullptr;
};

struct RecordWork {
  cudaEvent_t event = nullptr;
};

// The address is fixed when the node is made.
struct AllocateWork {
  cudaMemAllocNodeParams given{};
  std::shared_ptr<void> storage;
};

struct FreeWork {
  void* address = nullptr;
};

using Work = std::variant<KernelWork, CopyWork, FillWork, cudaHostNodeParams, ChildWork, EmptyWork,
                          WaitWork, RecordWork, AllocateWork, FreeWork>;

cudaGraphNodeType type_of(const Work& work);

// Makes CUDA's checks of a launch, and takes the arguments as they are now: from a pointer for each
// parameter, or from the buffer that `extra` names.
KernelWork kernel_work(VirtualDevice& device, const void* kernel, LaunchRequest request,
                       void** arguments, void** extra = nullptr);

AllocateWork allocate_work(VirtualDevice& device, const cudaMemAllocNodeParams& given);

// Runs work in stream order. False if it was dropped, after a fault.
bool run(VirtualDevice& device, cudaStream_t stream, const Work& work);

// The same, unless the stream is being captured.
bool submit(VirtualDevice& device, cudaStream_t stream, Work work);

}  // namespace lanewise::cuda
