// The functions that CUDA 12 has and CUDA 13 dropped or changed. The header is 13's, so each is
// given its symbol by hand. A call here is of CUDA 13's function, under its name in renamed.txt.
#include "renamed_symbols.def"  // before the declarations that it renames

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "cuda/runtime/entry.hpp"
#include "cuda/runtime/unsupported.hpp"
#include "support/align.hpp"

// Declares and starts to define a function, whose C++ name is of no importance.
#define LANEWISE_OLDER(symbol, ...)                     \
  cudaError_t older_##symbol(__VA_ARGS__) asm(#symbol); \
  cudaError_t older_##symbol(__VA_ARGS__)

namespace {

using lanewise::cuda::location_of;

constexpr int kVersion = 12090;

// CUDA 13 lengthened these structures, and left their starts as they were.
constexpr std::size_t kPointerAttributesBytes = offsetof(cudaPointerAttributes, reserved);
constexpr std::size_t kResourceBytes =
    offsetof(cudaResourceDesc, res) + sizeof(cudaResourceDesc{}.res.pitch2D);
constexpr std::size_t kPropertiesBytes = 1032;

template <typename Structure, typename Get>
cudaError_t give_start(void* result, std::size_t bytes, Get get) {
  Structure whole{};
  const cudaError_t code = get(result != nullptr ? &whole : nullptr);
  if (code == cudaSuccess && result != nullptr) std::memcpy(result, &whole, bytes);
  return code;
}

template <typename Use>
cudaError_t with_resource(const void* given, Use use) {
  cudaResourceDesc whole{};
  if (given != nullptr) std::memcpy(&whole, given, kResourceBytes);
  return use(given != nullptr ? &whole : nullptr);
}

// Writes CUDA 12's cudaDeviceProp, which is 13's with more fields in between.
class PropertyWriter {
 public:
  PropertyWriter(void* result, const cudaDeviceProp& latest)
      : result_(static_cast<std::byte*>(result)), latest_(latest) {
    std::memset(result, 0, kPropertiesBytes);
  }

  // The fields from `first` to `last`, which lie alike in both versions.
  template <typename First, typename Last>
  void fields(First cudaDeviceProp::* first, Last cudaDeviceProp::* last) {
    const auto* begin = reinterpret_cast<const std::byte*>(&(latest_.*first));
    append(begin, reinterpret_cast<const std::byte*>(&(latest_.*last) + 1) - begin, alignof(First));
  }

  void attribute(cudaDeviceAttr which) {
    int value = 0;
    cudaDeviceGetAttribute(&value, which, 0);
    append(&value, sizeof value, alignof(int));
  }

  void zero() { end_ += sizeof(int); }

 private:
  void append(const void* data, std::size_t bytes, std::size_t alignment) {
    end_ = lanewise::align_up(end_, alignment);
    std::memcpy(result_ + end_, data, bytes);
    end_ += bytes;
  }

  std::byte* result_;
  const cudaDeviceProp& latest_;
  std::size_t end_ = 0;
};

void write_properties(PropertyWriter out) {
  using P = cudaDeviceProp;
  out.fields(&P::name, &P::maxGridSize);
  out.attribute(cudaDevAttrClockRate);
  out.fields(&P::totalConstMem, &P::texturePitchAlignment);
  out.attribute(cudaDevAttrGpuOverlap);
  out.fields(&P::multiProcessorCount, &P::multiProcessorCount);
  out.attribute(cudaDevAttrKernelExecTimeout);
  out.fields(&P::integrated, &P::canMapHostMemory);
  out.attribute(cudaDevAttrComputeMode);
  out.fields(&P::maxTexture1D, &P::maxTexture1DMipmap);
  out.attribute(cudaDevAttrMaxTexture1DLinearWidth);
  out.fields(&P::maxTexture2D, &P::maxSurfaceCubemapLayered);
  out.fields(&P::surfaceAlignment, &P::unifiedAddressing);
  out.attribute(cudaDevAttrMemoryClockRate);
  out.fields(&P::memoryBusWidth, &P::localL1CacheSupported);
  out.fields(&P::sharedMemPerMultiprocessor, &P::hostNativeAtomicSupported);
  out.attribute(cudaDevAttrSingleToDoublePrecisionPerfRatio);
  out.fields(&P::pageableMemoryAccess, &P::cooperativeLaunch);
  out.zero();  // cooperativeMultiDeviceLaunch
  out.fields(&P::sharedMemPerBlockOptin, &P::unifiedFunctionPointers);
}

}  // namespace

cudaError_t lanewise::cuda::bad_shape_code() { return cudaErrorInvalidConfiguration; }

LANEWISE_OLDER(cudaRuntimeGetVersion, int* version) {
  const cudaError_t code = cudaRuntimeGetVersion(version);
  if (code == cudaSuccess) *version = kVersion;
  return code;
}

LANEWISE_OLDER(cudaGetDeviceProperties_v2, void* properties, int ordinal) {
  cudaDeviceProp latest{};
  const cudaError_t code =
      cudaGetDeviceProperties(properties != nullptr ? &latest : nullptr, ordinal);
  if (code == cudaSuccess) write_properties({properties, latest});
  return code;
}

LANEWISE_OLDER(cudaPointerGetAttributes, void* attributes, const void* pointer) {
  return give_start<cudaPointerAttributes>(attributes, kPointerAttributesBytes, [&](auto* whole) {
    return cudaPointerGetAttributes(whole, pointer);
  });
}

LANEWISE_OLDER(cudaGetTextureObjectResourceDesc, void* resource, cudaTextureObject_t object) {
  return give_start<cudaResourceDesc>(resource, kResourceBytes, [&](auto* whole) {
    return cudaGetTextureObjectResourceDesc(whole, object);
  });
}

LANEWISE_OLDER(cudaGetSurfaceObjectResourceDesc, void* resource, cudaSurfaceObject_t object) {
  return give_start<cudaResourceDesc>(resource, kResourceBytes, [&](auto* whole) {
    return cudaGetSurfaceObjectResourceDesc(whole, object);
  });
}

LANEWISE_OLDER(cudaCreateTextureObject, cudaTextureObject_t* object, const void* resource,
               const cudaTextureDesc* sampling, const cudaResourceViewDesc* view) {
  return with_resource(resource, [&](auto* whole) {
    return cudaCreateTextureObject(object, whole, sampling, view);
  });
}

LANEWISE_OLDER(cudaCreateSurfaceObject, cudaSurfaceObject_t* object, const void* resource) {
  return with_resource(resource,
                       [&](auto* whole) { return cudaCreateSurfaceObject(object, whole); });
}

// SIZE_MAX says that an error is not one particular copy's.
LANEWISE_OLDER(cudaMemcpyBatchAsync, void** to, void** from, size_t* bytes, size_t count,
               cudaMemcpyAttributes* attributes, size_t* first_copies, size_t attribute_count,
               size_t* failed, cudaStream_t stream) {
  if (failed != nullptr) *failed = SIZE_MAX;
  return cudaMemcpyBatchAsync(to, from, bytes, count, attributes, first_copies, attribute_count,
                              stream);
}

LANEWISE_OLDER(cudaMemcpy3DBatchAsync, size_t count, cudaMemcpy3DBatchOp* copies, size_t* failed,
               unsigned long long flags, cudaStream_t stream) {
  if (failed != nullptr) *failed = SIZE_MAX;
  return cudaMemcpy3DBatchAsync(count, copies, flags, stream);
}

LANEWISE_OLDER(cudaMemAdvise, const void* begin, size_t bytes, cudaMemoryAdvise advice,
               int ordinal) {
  return cudaMemAdvise(begin, bytes, advice, location_of(ordinal));
}

LANEWISE_OLDER(cudaMemPrefetchAsync, const void* begin, size_t bytes, int ordinal,
               cudaStream_t stream) {
  return cudaMemPrefetchAsync(begin, bytes, location_of(ordinal), 0, stream);
}

LANEWISE_OLDER(cudaStreamGetCaptureInfo, cudaStream_t stream, cudaStreamCaptureStatus* status,
               unsigned long long* id) {
  return cudaStreamGetCaptureInfo(stream, status, id, nullptr, nullptr, nullptr, nullptr);
}

LANEWISE_OLDER(cudaStreamGetCaptureInfo_v2, cudaStream_t stream, cudaStreamCaptureStatus* status,
               unsigned long long* id, cudaGraph_t* graph, const cudaGraphNode_t** nodes,
               size_t* count) {
  return cudaStreamGetCaptureInfo(stream, status, id, graph, nodes, nullptr, count);
}

LANEWISE_OLDER(cudaStreamUpdateCaptureDependencies, cudaStream_t stream, cudaGraphNode_t* nodes,
               size_t count, unsigned flags) {
  return cudaStreamUpdateCaptureDependencies(stream, nodes, nullptr, count, flags);
}

LANEWISE_OLDER(cudaGraphAddNode, cudaGraphNode_t* node, cudaGraph_t graph,
               const cudaGraphNode_t* dependencies, size_t count, cudaGraphNodeParams* given) {
  return cudaGraphAddNode(node, graph, dependencies, nullptr, count, given);
}

LANEWISE_OLDER(cudaGraphAddDependencies, cudaGraph_t graph, const cudaGraphNode_t* from,
               const cudaGraphNode_t* to, size_t count) {
  return cudaGraphAddDependencies(graph, from, to, nullptr, count);
}

LANEWISE_OLDER(cudaGraphRemoveDependencies, cudaGraph_t graph, const cudaGraphNode_t* from,
               const cudaGraphNode_t* to, size_t count) {
  return cudaGraphRemoveDependencies(graph, from, to, nullptr, count);
}

LANEWISE_OLDER(cudaGraphGetEdges, cudaGraph_t graph, cudaGraphNode_t* from, cudaGraphNode_t* to,
               size_t* count) {
  return cudaGraphGetEdges(graph, from, to, nullptr, count);
}

LANEWISE_OLDER(cudaGraphNodeGetDependencies, cudaGraphNode_t node, cudaGraphNode_t* nodes,
               size_t* count) {
  return cudaGraphNodeGetDependencies(node, nodes, nullptr, count);
}

LANEWISE_OLDER(cudaGraphNodeGetDependentNodes, cudaGraphNode_t node, cudaGraphNode_t* nodes,
               size_t* count) {
  return cudaGraphNodeGetDependentNodes(node, nodes, nullptr, count);
}

LANEWISE_OLDER(cudaEventElapsedTime_v2, float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return cudaEventElapsedTime(milliseconds, start, end);
}

LANEWISE_OLDER(cudaThreadSynchronize) { return cudaDeviceSynchronize(); }
LANEWISE_OLDER(cudaThreadExit) { return cudaDeviceReset(); }
LANEWISE_OLDER(cudaThreadGetLimit, size_t* value, cudaLimit limit) {
  return cudaDeviceGetLimit(value, limit);
}
LANEWISE_OLDER(cudaThreadSetLimit, cudaLimit limit, size_t value) {
  return cudaDeviceSetLimit(limit, value);
}
LANEWISE_OLDER(cudaThreadGetCacheConfig, cudaFuncCache* preference) {
  return cudaDeviceGetCacheConfig(preference);
}
LANEWISE_OLDER(cudaThreadSetCacheConfig, cudaFuncCache preference) {
  return cudaDeviceSetCacheConfig(preference);
}

// Every GPU that CUDA 12 supports has doubles, so these convert nothing.
LANEWISE_OLDER(cudaSetDoubleForDevice, double* /*value*/) { return cudaSuccess; }
LANEWISE_OLDER(cudaSetDoubleForHost, double* /*value*/) { return cudaSuccess; }

#define LANEWISE_REFUSED(symbol) \
  LANEWISE_OLDER(symbol) { return static_cast<cudaError_t>(lanewise::cuda::refuse_entry(#symbol)); }

LANEWISE_REFUSED(cudaGetDeviceProperties)  // with CUDA 11's structure
LANEWISE_REFUSED(cudaLaunchCooperativeKernelMultiDevice)
LANEWISE_REFUSED(cudaSignalExternalSemaphoresAsync_v2)
LANEWISE_REFUSED(cudaWaitExternalSemaphoresAsync_v2)
