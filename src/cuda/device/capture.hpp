// Stream capture: work that is given to a stream becomes a node of a graph, and events that are
// recorded and waited for become its edges.
#pragma once

#include <driver_types.h>

#include <span>

#include "cuda/device/streams.hpp"
#include "cuda/device/work.hpp"

namespace lanewise::cuda {

// Into a new graph if `graph` is null.
void begin_capture(VirtualDevice& device, cudaStream_t stream, cudaStreamCaptureMode mode,
                   cudaGraph_t graph, std::span<const cudaGraphNode_t> dependencies);
cudaGraph_t end_capture(VirtualDevice& device, cudaStream_t stream);

// For a stream that is being captured.
void capture_work(Stream& stream, Work work);
void add_to_frontier(Stream& stream, std::span<const cudaGraphNode_t> nodes);

// An external event is a node of its own in a capture.
void record_event(VirtualDevice& device, cudaEvent_t event, cudaStream_t stream, bool is_external);
void wait_for_event(VirtualDevice& device, cudaEvent_t event, cudaStream_t stream,
                    bool is_external);

}  // namespace lanewise::cuda
