// Entry points for events.
#include "cuda/device/capture.hpp"
#include "cuda/runtime/entry.hpp"

using namespace lanewise::cuda;

namespace {

void create(VirtualDevice& device, cudaEvent_t* event, unsigned flags) {
  require(event != nullptr);
  require_flags(flags, cudaEventBlockingSync | cudaEventDisableTiming | cudaEventInterprocess);
  require((flags & cudaEventInterprocess) == 0 || (flags & cudaEventDisableTiming) != 0);
  *event = static_cast<cudaEvent_t>(device.events().add({.flags = flags}));
}

void complete(VirtualDevice& device, cudaEvent_t handle) {
  if (const auto event = device.events().at(handle); event->is_captured()) {
    event->capture->abandon(cudaErrorCapturedEvent, "the event was recorded in a capture");
  }
  device.report_fault();
}

}  // namespace

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  return call([&](VirtualDevice& device) { create(device, event, cudaEventDefault); });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return call([&](VirtualDevice& device) { create(device, event, flags); });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return call([&](VirtualDevice& device) { device.events().remove(event); });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return call([&](VirtualDevice& device) { record_event(device, event, stream, false); });
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  return call([&](VirtualDevice& device) {
    require_flags(flags, cudaEventRecordExternal);
    record_event(device, event, stream, flags != 0);
  });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return call([&](VirtualDevice& device) { complete(device, event); });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return call([&](VirtualDevice& device) { complete(device, event); });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return call([&](VirtualDevice& device) {
    device.report_fault();
    pointee(milliseconds) =
        elapsed_milliseconds(*device.events().at(start), *device.events().at(end));
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return call([&](VirtualDevice& device) {
    require_flags(flags, cudaEventWaitExternal);
    wait_for_event(device, event, stream, flags != 0);
  });
}
