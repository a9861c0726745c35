// The forms of cudaMemcpy and cudaMemset. Each is brought to a box and its placements.
#include <fmt/core.h>

#include <optional>
#include <span>

#include "cuda/device/transfer.hpp"
#include "cuda/runtime/entry.hpp"
#include "cuda/runtime/registry.hpp"

using namespace lanewise::cuda;

namespace {

// The stream of an asynchronous call, or nothing for a call that synchronises.
using Order = std::optional<cudaStream_t>;
constexpr Order kBlocking = std::nullopt;

void copy_in_order(VirtualDevice& device, Order order, Placement to, Placement from, const Box& box,
                   cudaMemcpyKind kind) {
  require(static_cast<unsigned>(kind) <= cudaMemcpyDefault, cudaErrorInvalidMemcpyDirection);
  to.on_device = kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice;
  from.on_device = kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice;
  if (device.ready(order.value_or(nullptr))) {
    copy(device.memory(), to, from, box);
  } else if (!order || !device.memory().find(to.begin)) {
    // A copy to pageable memory is complete when it returns, even an asynchronous one.
    device.report_fault();
  }
}

void check_pitch(std::size_t pitch, std::size_t row_bytes, cudaError_t code) {
  if (row_bytes <= pitch) return;
  throw Failure(code, fmt::format("a row has {} bytes, and the pitch is {}", row_bytes, pitch));
}

void copy_2d(VirtualDevice& device, Order order, void* to, std::size_t to_pitch, const void* from,
             std::size_t from_pitch, const Box& box, cudaMemcpyKind kind) {
  check_pitch(to_pitch, box.width, cudaErrorInvalidPitchValue);
  check_pitch(from_pitch, box.width, cudaErrorInvalidPitchValue);
  copy_in_order(device, order, {.begin = to, .row_pitch = to_pitch},
                {.begin = from, .row_pitch = from_pitch}, box, kind);
}

Box box_of(cudaExtent extent) { return {extent.width, extent.height, extent.depth}; }

Placement place_3d(const cudaPitchedPtr& pitched, cudaPos position, const Box& box,
                   cudaError_t bad_pitch) {
  const bool one_slice = position.z == 0 && box.depth <= 1;
  if (!one_slice || position.y != 0 || box.height > 1) {
    check_pitch(pitched.pitch, checked_sum(position.x, box.width), bad_pitch);
  }
  require(one_slice || checked_sum(position.y, box.height) <= pitched.ysize);
  const std::size_t slice_pitch = checked_product(pitched.pitch, pitched.ysize);
  const std::size_t offset =
      checked_sum(checked_sum(position.x, checked_product(position.y, pitched.pitch)),
                  checked_product(position.z, slice_pitch));
  const std::uintptr_t base = reinterpret_cast<std::uintptr_t>(pitched.ptr);
  return {.begin = base == 0 ? nullptr : reinterpret_cast<const void*>(checked_sum(base, offset)),
          .row_pitch = pitched.pitch,
          .slice_pitch = slice_pitch};
}

template <typename Parameters>
void copy_3d(VirtualDevice& device, Order order, const Parameters& given, cudaMemcpyKind kind) {
  if (given.srcArray != nullptr || given.dstArray != nullptr) unsupported("a copy of a cudaArray");
  const Box box = box_of(given.extent);
  copy_in_order(device, order,
                place_3d(given.dstPtr, given.dstPos, box, cudaErrorInvalidPitchValue),
                place_3d(given.srcPtr, given.srcPos, box, cudaErrorInvalidPitchValue), box, kind);
}

void copy_3d_peer(VirtualDevice& device, Order order, const cudaMemcpy3DPeerParms& given) {
  require_device(given.dstDevice);
  require_device(given.srcDevice);
  copy_3d(device, order, given, cudaMemcpyDeviceToDevice);
}

void copy_peer(VirtualDevice& device, Order order, void* to, int to_device, const void* from,
               int from_device, std::size_t bytes) {
  require_device(to_device);
  require_device(from_device);
  copy_in_order(device, order, {to}, {from}, {bytes}, cudaMemcpyDeviceToDevice);
}

Placement place_symbol(VirtualDevice& device, const void* symbol, std::size_t offset,
                       std::size_t bytes) {
  const Symbol found = Registry::instance().variable(symbol);
  const lanewise::engine::Region region = found.variable(device);
  if (offset > region.size || bytes > region.size - offset) {
    throw Failure(cudaErrorInvalidValue,
                  fmt::format("{} has {} bytes, and {} from offset {} are asked for", found.name,
                              region.size, bytes, offset));
  }
  return {reinterpret_cast<const void*>(region.begin + offset)};
}

void copy_to_symbol(VirtualDevice& device, Order order, const void* symbol, const void* from,
                    std::size_t bytes, std::size_t offset, cudaMemcpyKind kind) {
  require(kind != cudaMemcpyHostToHost && kind != cudaMemcpyDeviceToHost,
          cudaErrorInvalidMemcpyDirection);
  copy_in_order(device, order, place_symbol(device, symbol, offset, bytes), {from}, {bytes}, kind);
}

void copy_from_symbol(VirtualDevice& device, Order order, void* to, const void* symbol,
                      std::size_t bytes, std::size_t offset, cudaMemcpyKind kind) {
  require(kind != cudaMemcpyHostToHost && kind != cudaMemcpyHostToDevice,
          cudaErrorInvalidMemcpyDirection);
  copy_in_order(device, order, {to}, place_symbol(device, symbol, offset, bytes), {bytes}, kind);
}

void require_access_order(cudaMemcpySrcAccessOrder order) {
  require(order >= cudaMemcpySrcAccessOrderStream && order <= cudaMemcpySrcAccessOrderAny);
}

Placement place_operand(const cudaMemcpy3DOperand& operand, const Box& box) {
  if (operand.type == cudaMemcpyOperandTypeArray) unsupported("a copy of a cudaArray");
  require(operand.type == cudaMemcpyOperandTypePointer);
  const auto& given = operand.op.ptr;
  const std::size_t pitch = given.rowLength == 0 ? box.width : given.rowLength;
  const std::size_t rows = given.layerHeight == 0 ? box.height : given.layerHeight;
  return place_3d({given.ptr, pitch, box.width, rows}, {}, box, cudaErrorInvalidValue);
}

void fill_in_order(VirtualDevice& device, cudaStream_t stream, Placement to, int value,
                   const Box& box) {
  to.on_device = true;
  if (device.ready(stream)) fill(device.memory(), to, static_cast<std::uint8_t>(value), box);
}

void fill_3d(VirtualDevice& device, cudaStream_t stream, const cudaPitchedPtr& pitched, int value,
             const Box& box) {
  fill_in_order(device, stream, place_3d(pitched, {}, box, cudaErrorInvalidValue), value, box);
}

}  // namespace

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  return call([&](VirtualDevice& device) {
    copy_in_order(device, kBlocking, {to}, {from}, {bytes}, kind);
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return call(
      [&](VirtualDevice& device) { copy_in_order(device, stream, {to}, {from}, {bytes}, kind); });
}

cudaError_t cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                         size_t width, size_t height, cudaMemcpyKind kind) {
  return call([&](VirtualDevice& device) {
    copy_2d(device, kBlocking, to, to_pitch, from, from_pitch, {width, height}, kind);
  });
}

cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                              size_t width, size_t height, cudaMemcpyKind kind,
                              cudaStream_t stream) {
  return call([&](VirtualDevice& device) {
    copy_2d(device, stream, to, to_pitch, from, from_pitch, {width, height}, kind);
  });
}

cudaError_t cudaMemcpy3D(const cudaMemcpy3DParms* given) {
  return call([&](VirtualDevice& device) {
    copy_3d(device, kBlocking, pointee(given), pointee(given).kind);
  });
}

cudaError_t cudaMemcpy3DAsync(const cudaMemcpy3DParms* given, cudaStream_t stream) {
  return call(
      [&](VirtualDevice& device) { copy_3d(device, stream, pointee(given), pointee(given).kind); });
}

cudaError_t cudaMemcpy3DPeer(const cudaMemcpy3DPeerParms* given) {
  return call([&](VirtualDevice& device) { copy_3d_peer(device, kBlocking, pointee(given)); });
}

cudaError_t cudaMemcpy3DPeerAsync(const cudaMemcpy3DPeerParms* given, cudaStream_t stream) {
  return call([&](VirtualDevice& device) { copy_3d_peer(device, stream, pointee(given)); });
}

cudaError_t cudaMemcpyPeer(void* to, int to_device, const void* from, int from_device,
                           size_t bytes) {
  return call([&](VirtualDevice& device) {
    copy_peer(device, kBlocking, to, to_device, from, from_device, bytes);
  });
}

cudaError_t cudaMemcpyPeerAsync(void* to, int to_device, const void* from, int from_device,
                                size_t bytes, cudaStream_t stream) {
  return call([&](VirtualDevice& device) {
    copy_peer(device, stream, to, to_device, from, from_device, bytes);
  });
}

cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* from, size_t bytes, size_t offset,
                               cudaMemcpyKind kind) {
  return call([&](VirtualDevice& device) {
    copy_to_symbol(device, kBlocking, symbol, from, bytes, offset, kind);
  });
}

cudaError_t cudaMemcpyToSymbolAsync(const void* symbol, const void* from, size_t bytes,
                                    size_t offset, cudaMemcpyKind kind, cudaStream_t stream) {
  return call([&](VirtualDevice& device) {
    copy_to_symbol(device, stream, symbol, from, bytes, offset, kind);
  });
}

cudaError_t cudaMemcpyFromSymbol(void* to, const void* symbol, size_t bytes, size_t offset,
                                 cudaMemcpyKind kind) {
  return call([&](VirtualDevice& device) {
    copy_from_symbol(device, kBlocking, to, symbol, bytes, offset, kind);
  });
}

cudaError_t cudaMemcpyFromSymbolAsync(void* to, const void* symbol, size_t bytes, size_t offset,
                                      cudaMemcpyKind kind, cudaStream_t stream) {
  return call([&](VirtualDevice& device) {
    copy_from_symbol(device, stream, to, symbol, bytes, offset, kind);
  });
}

cudaError_t cudaMemcpyBatchAsync(void* const* to, const void* const* from, const size_t* bytes,
                                 size_t count, cudaMemcpyAttributes* attributes,
                                 size_t* first_copies, size_t attribute_count,
                                 cudaStream_t stream) {
  return call([&](VirtualDevice& device) {
    require(to != nullptr && from != nullptr && bytes != nullptr && attributes != nullptr);
    require(attribute_count != 0 && attribute_count <= count && pointee(first_copies) == 0);
    for (const auto& set : std::span(attributes, attribute_count)) {
      require_access_order(set.srcAccessOrder);
    }
    for (std::size_t index = 0; index < count; ++index) {
      copy_in_order(device, stream, {to[index]}, {from[index]}, {bytes[index]}, cudaMemcpyDefault);
    }
  });
}

cudaError_t cudaMemcpy3DBatchAsync(size_t count, cudaMemcpy3DBatchOp* copies,
                                   unsigned long long flags, cudaStream_t stream) {
  return call([&](VirtualDevice& device) {
    require(copies != nullptr && count != 0 && flags == 0);
    for (const cudaMemcpy3DBatchOp& given : std::span(copies, count)) {
      require_access_order(given.srcAccessOrder);
      const Box box = box_of(given.extent);
      copy_in_order(device, stream, place_operand(given.dst, box), place_operand(given.src, box),
                    box, cudaMemcpyDefault);
    }
  });
}

cudaError_t cudaMemset(void* to, int value, size_t bytes) {
  return call([&](VirtualDevice& device) { fill_in_order(device, nullptr, {to}, value, {bytes}); });
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  return call([&](VirtualDevice& device) { fill_in_order(device, stream, {to}, value, {bytes}); });
}

cudaError_t cudaMemset2D(void* to, size_t pitch, int value, size_t width, size_t height) {
  return call([&](VirtualDevice& device) {
    fill_3d(device, nullptr, {to, pitch, width, height}, value, {width, height});
  });
}

cudaError_t cudaMemset2DAsync(void* to, size_t pitch, int value, size_t width, size_t height,
                              cudaStream_t stream) {
  return call([&](VirtualDevice& device) {
    fill_3d(device, stream, {to, pitch, width, height}, value, {width, height});
  });
}

cudaError_t cudaMemset3D(cudaPitchedPtr to, int value, cudaExtent extent) {
  return call([&](VirtualDevice& device) { fill_3d(device, nullptr, to, value, box_of(extent)); });
}

cudaError_t cudaMemset3DAsync(cudaPitchedPtr to, int value, cudaExtent extent,
                              cudaStream_t stream) {
  return call([&](VirtualDevice& device) { fill_3d(device, stream, to, value, box_of(extent)); });
}

LANEWISE_PER_THREAD(cudaMemcpy, _ptds);
LANEWISE_PER_THREAD(cudaMemcpyAsync, _ptsz);
LANEWISE_PER_THREAD(cudaMemcpy2D, _ptds);
LANEWISE_PER_THREAD(cudaMemcpy2DAsync, _ptsz);
LANEWISE_PER_THREAD(cudaMemcpy3D, _ptds);
LANEWISE_PER_THREAD(cudaMemcpy3DAsync, _ptsz);
LANEWISE_PER_THREAD(cudaMemcpy3DPeer, _ptds);
LANEWISE_PER_THREAD(cudaMemcpy3DPeerAsync, _ptsz);
LANEWISE_PER_THREAD(cudaMemcpyToSymbol, _ptds);
LANEWISE_PER_THREAD(cudaMemcpyToSymbolAsync, _ptsz);
LANEWISE_PER_THREAD(cudaMemcpyFromSymbol, _ptds);
LANEWISE_PER_THREAD(cudaMemcpyFromSymbolAsync, _ptsz);
LANEWISE_PER_THREAD(cudaMemset, _ptds);
LANEWISE_PER_THREAD(cudaMemsetAsync, _ptsz);
LANEWISE_PER_THREAD(cudaMemset2D, _ptds);
LANEWISE_PER_THREAD(cudaMemset2DAsync, _ptsz);
LANEWISE_PER_THREAD(cudaMemset3D, _ptds);
LANEWISE_PER_THREAD(cudaMemset3DAsync, _ptsz);
LANEWISE_PER_THREAD(cudaMemcpyBatchAsync, _ptsz);
LANEWISE_PER_THREAD(cudaMemcpy3DBatchAsync, _ptsz);
