#include "cuda/device/streams.hpp"

#include <algorithm>
#include <utility>

namespace lanewise::cuda {

bool are_ordered(const Stream& left, const Stream& right) {
  const bool both_blocking = ((left.flags | right.flags) & cudaStreamNonBlocking) == 0;
  return left.id == right.id || ((left.legacy || right.legacy) && both_blocking);
}

float elapsed_milliseconds(const Event& start, const Event& end) {
  require(start.recorded && end.recorded, cudaErrorInvalidResourceHandle);
  require(((start.flags | end.flags) & cudaEventDisableTiming) == 0,
          cudaErrorInvalidResourceHandle);
  return std::chrono::duration<float, std::milli>(*end.recorded - *start.recorded).count();
}

void* Streams::add(Stream stream) {
  stream.id = ++last_id_;
  return table_.add(std::move(stream));
}

cudaStream_t Streams::create(unsigned flags, int priority) {
  require((flags & ~unsigned{cudaStreamNonBlocking}) == 0);
  return static_cast<cudaStream_t>(
      add({.flags = flags, .priority = std::clamp(priority, kGreatestPriority, kLeastPriority)}));
}

void Streams::destroy(cudaStream_t handle) { table_.remove(handle); }

void Streams::clear() { table_.clear(); }

std::shared_ptr<Stream> Streams::at(cudaStream_t handle) {
  if (handle == nullptr || handle == cudaStreamLegacy) {
    if (!table_.contains(legacy_)) legacy_ = add({.legacy = true});
    return table_.at(legacy_);
  }
  if (handle == cudaStreamPerThread) {
    thread_local void* own = nullptr;
    if (!table_.contains(own)) own = add({});
    return table_.at(own);
  }
  return table_.at(handle);
}

}  // namespace lanewise::cuda
