// Streams and events. Work runs when it is enqueued, which is one of the orders that streams allow,
// so a stream holds no queue and an event is complete as soon as it is recorded.
#pragma once

#include <driver_types.h>

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "cuda/device/handles.hpp"

namespace lanewise::cuda {

inline constexpr int kLeastPriority = 0;
inline constexpr int kGreatestPriority = -5;

// What the streams of one capture share; see capture.hpp.
struct Capture {
  cudaGraph_t graph = nullptr;
  bool owns_graph = true;
  std::uint64_t origin = 0;  // the id of the stream that began it
  cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
  std::thread::id thread = std::this_thread::get_id();
  std::uint64_t id = reinterpret_cast<std::uint64_t>(new_handle());
  bool is_invalidated = false;
  bool has_ended = false;

  // Fails the call that is being made, and the capture with it.
  [[noreturn]] void abandon(cudaError_t code, const std::string& cause);
};

// What the calling thread may do while streams are captured.
cudaStreamCaptureMode& thread_capture_mode();

struct Stream {
  std::uint64_t id = 0;
  bool legacy = false;
  unsigned flags = cudaStreamDefault;
  int priority = kLeastPriority;
  std::map<cudaLaunchAttributeID, cudaLaunchAttributeValue> hints;  // kept to be read back
  void* context = nullptr;
  std::shared_ptr<Capture> capture;
  std::vector<cudaGraphNode_t> frontier;  // the nodes that its next captured work depends on
  std::vector<cudaGraphEdgeData> frontier_edges;  // all plain; kept for the program to read
};

// Whether work in one stream waits for earlier work in the other.
bool are_ordered(const Stream& left, const Stream& right);

struct Event {
  unsigned flags = cudaEventDefault;
  std::optional<std::chrono::steady_clock::time_point> recorded;
  std::shared_ptr<Capture> capture;  // in which it was last recorded
  std::vector<cudaGraphNode_t> frontier;

  bool is_captured() const { return capture && !capture->has_ended; }
};

// Host time between two events, in milliseconds.
float elapsed_milliseconds(const Event& start, const Event& end);

class Streams {
 public:
  cudaStream_t create(unsigned flags, int priority);
  void destroy(cudaStream_t handle);
  void clear();

  // Also takes null, cudaStreamLegacy and cudaStreamPerThread.
  std::shared_ptr<Stream> at(cudaStream_t handle);

  void join_capture(const std::shared_ptr<Stream>& stream, std::shared_ptr<Capture> capture);
  std::vector<std::shared_ptr<Stream>> leave_capture(Capture& capture);  // gives its streams

  // Each throws if a capture forbids it: running work in a stream or waiting for it, and a call
  // that would not be replayed with the graph, such as cudaMalloc.
  void require_uncaptured(const Stream& stream) const;
  void require_no_capture() const;

 private:
  void* add(Stream stream);

  HandleTable<Stream> table_;
  std::vector<std::shared_ptr<Stream>> captured_;
  void* legacy_ = nullptr;
  std::uint64_t last_id_ = 0;
};

}  // namespace lanewise::cuda
