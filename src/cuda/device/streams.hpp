// Streams and events. Work runs when it is enqueued, which is one of the orders that streams allow,
// so a stream holds no queue and an event is complete as soon as it is recorded.
#pragma once

#include <driver_types.h>

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>

#include "cuda/device/handles.hpp"

namespace lanewise::cuda {

inline constexpr int kLeastPriority = 0;
inline constexpr int kGreatestPriority = -5;

struct Stream {
  std::uint64_t id = 0;
  bool legacy = false;
  unsigned flags = cudaStreamDefault;
  int priority = kLeastPriority;
  std::map<cudaLaunchAttributeID, cudaLaunchAttributeValue> hints;  // kept to be read back
};

// Whether work in one stream waits for earlier work in the other.
bool are_ordered(const Stream& left, const Stream& right);

struct Event {
  unsigned flags = cudaEventDefault;
  std::optional<std::chrono::steady_clock::time_point> recorded;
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

 private:
  void* add(Stream stream);

  HandleTable<Stream> table_;
  void* legacy_ = nullptr;
  std::uint64_t last_id_ = 0;
};

}  // namespace lanewise::cuda
