// Entry points for CUDA arrays, their copies, and texture and surface objects.
#include "cuda/runtime/copies.hpp"
#include "cuda/runtime/entry.hpp"

using namespace lanewise::cuda;

namespace {

// One end of a copy: a place in an array, or else in linear memory.
struct End {
  cudaArray_const_t array = nullptr;
  std::size_t x = 0;  // in bytes
  std::size_t y = 0;
  const void* pointer = nullptr;
  std::size_t pitch = 0;
};

End linear(const void* pointer, std::size_t pitch = 0) {
  return {.pointer = pointer, .pitch = pitch};
}

CopyWork copy_box(VirtualDevice& device, const End& to, const End& from, const Box& box,
                  cudaMemcpyKind kind) {
  const auto place = [&](const End& end) {
    return end.array != nullptr
               ? device.textures().array(end.array).place({end.x, end.y, 0}, box)
               : place_3d({const_cast<void*>(end.pointer), end.pitch, box.width, box.height}, {},
                          box);
  };
  return copy_work(place(to), place(from), box, kind);
}

// These bytes run on from one row into the next, as an array's do in its memory.
CopyWork copy_run(VirtualDevice& device, const End& to, const End& from, std::size_t bytes,
                  cudaMemcpyKind kind) {
  const auto place = [&](const End& end) {
    return end.array != nullptr ? device.textures().array(end.array).place({end.x, end.y, 0}, {})
                                : Placement{end.pointer};
  };
  return copy_work(place(to), place(from), {bytes}, kind);
}

}  // namespace

cudaError_t cudaMalloc3DArray(cudaArray_t* array, const cudaChannelFormatDesc* format,
                              cudaExtent extent, unsigned flags) {
  return call([&](VirtualDevice& device) {
    pointee(array) = nullptr;
    *array = device.textures().create_array(pointee(format), extent, flags);
  });
}

cudaError_t cudaMallocArray(cudaArray_t* array, const cudaChannelFormatDesc* format, size_t width,
                            size_t height, unsigned flags) {
  return cudaMalloc3DArray(array, format, {width, height, 0}, flags);
}

cudaError_t cudaFreeArray(cudaArray_t array) {
  return call([&](VirtualDevice& device) {
    if (array == nullptr) return;
    device.synchronize();
    device.textures().destroy_array(array);
  });
}

cudaError_t cudaMallocMipmappedArray(cudaMipmappedArray_t* mipmap,
                                     const cudaChannelFormatDesc* format, cudaExtent extent,
                                     unsigned levels, unsigned flags) {
  return call([&](VirtualDevice& device) {
    pointee(mipmap) = nullptr;
    *mipmap = device.textures().create_mipmap(pointee(format), extent, levels, flags);
  });
}

cudaError_t cudaGetMipmappedArrayLevel(cudaArray_t* array, cudaMipmappedArray_const_t mipmap,
                                       unsigned level) {
  return call(
      [&](VirtualDevice& device) { pointee(array) = device.textures().level(mipmap, level); });
}

cudaError_t cudaFreeMipmappedArray(cudaMipmappedArray_t mipmap) {
  return call([&](VirtualDevice& device) {
    if (mipmap == nullptr) return;
    device.synchronize();
    device.textures().destroy_mipmap(mipmap);
  });
}

cudaError_t cudaArrayGetInfo(cudaChannelFormatDesc* format, cudaExtent* extent, unsigned* flags,
                             cudaArray_t handle) {
  return call([&](VirtualDevice& device) {
    const Array& array = device.textures().array(handle);
    if (format != nullptr) *format = array.format;
    if (extent != nullptr) *extent = array.extent;
    if (flags != nullptr) *flags = array.flags;
  });
}

cudaError_t cudaGetChannelDesc(cudaChannelFormatDesc* format, cudaArray_const_t array) {
  return call(
      [&](VirtualDevice& device) { pointee(format) = device.textures().array(array).format; });
}

cudaError_t cudaDeviceGetTexture1DLinearMaxWidth(size_t* texels,
                                                 const cudaChannelFormatDesc* /*format*/,
                                                 int ordinal) {
  return query([&](VirtualDevice&) {
    require_device(ordinal);
    pointee(texels) = kMaxBufferTexels;
  });
}

LANEWISE_TRANSFER(cudaMemcpy2DToArray, cudaMemcpy2DToArrayAsync,
                  (cudaArray_t to, size_t x, size_t y, const void* from, size_t pitch, size_t width,
                   size_t height, cudaMemcpyKind kind),
                  copy_box(device, {to, x, y}, linear(from, pitch), {width, height}, kind))
LANEWISE_TRANSFER(cudaMemcpy2DFromArray, cudaMemcpy2DFromArrayAsync,
                  (void* to, size_t pitch, cudaArray_const_t from, size_t x, size_t y, size_t width,
                   size_t height, cudaMemcpyKind kind),
                  copy_box(device, linear(to, pitch), {from, x, y}, {width, height}, kind))
LANEWISE_TRANSFER(cudaMemcpyToArray, cudaMemcpyToArrayAsync,
                  (cudaArray_t to, size_t x, size_t y, const void* from, size_t bytes,
                   cudaMemcpyKind kind),
                  copy_run(device, {to, x, y}, linear(from), bytes, kind))
LANEWISE_TRANSFER(cudaMemcpyFromArray, cudaMemcpyFromArrayAsync,
                  (void* to, cudaArray_const_t from, size_t x, size_t y, size_t bytes,
                   cudaMemcpyKind kind),
                  copy_run(device, linear(to), {from, x, y}, bytes, kind))

cudaError_t cudaMemcpy2DArrayToArray(cudaArray_t to, size_t to_x, size_t to_y,
                                     cudaArray_const_t from, size_t from_x, size_t from_y,
                                     size_t width, size_t height, cudaMemcpyKind kind) {
  return call([&](VirtualDevice& device) {
    transfer_in_order(
        device, kBlocking,
        copy_box(device, {to, to_x, to_y}, {from, from_x, from_y}, {width, height}, kind));
  });
}

cudaError_t cudaMemcpyArrayToArray(cudaArray_t to, size_t to_x, size_t to_y, cudaArray_const_t from,
                                   size_t from_x, size_t from_y, size_t bytes,
                                   cudaMemcpyKind kind) {
  return call([&](VirtualDevice& device) {
    transfer_in_order(device, kBlocking,
                      copy_run(device, {to, to_x, to_y}, {from, from_x, from_y}, bytes, kind));
  });
}

cudaError_t cudaCreateTextureObject(cudaTextureObject_t* object, const cudaResourceDesc* resource,
                                    const cudaTextureDesc* sampling,
                                    const cudaResourceViewDesc* view) {
  return call([&](VirtualDevice& device) {
    require(object != nullptr);
    if (view != nullptr) unsupported("a texture's resource view", "pass null for the view");
    *object = device.textures().create_object({pointee(resource), pointee(sampling)});
  });
}

cudaError_t cudaCreateSurfaceObject(cudaSurfaceObject_t* object, const cudaResourceDesc* resource) {
  return call([&](VirtualDevice& device) {
    require(object != nullptr);
    *object = device.textures().create_object({pointee(resource)});
  });
}

cudaError_t cudaDestroyTextureObject(cudaTextureObject_t object) {
  return call([&](VirtualDevice& device) {
    if (object != 0) device.textures().destroy_object(object, false);
  });
}

cudaError_t cudaDestroySurfaceObject(cudaSurfaceObject_t object) {
  return call([&](VirtualDevice& device) {
    if (object != 0) device.textures().destroy_object(object, true);
  });
}

cudaError_t cudaGetTextureObjectResourceDesc(cudaResourceDesc* resource,
                                             cudaTextureObject_t object) {
  return call([&](VirtualDevice& device) {
    pointee(resource) = device.textures().object(object, false).resource;
  });
}

cudaError_t cudaGetTextureObjectTextureDesc(cudaTextureDesc* sampling, cudaTextureObject_t object) {
  return call([&](VirtualDevice& device) {
    pointee(sampling) = *device.textures().object(object, false).sampling;
  });
}

cudaError_t cudaGetSurfaceObjectResourceDesc(cudaResourceDesc* resource,
                                             cudaSurfaceObject_t object) {
  return call([&](VirtualDevice& device) {
    pointee(resource) = device.textures().object(object, true).resource;
  });
}
