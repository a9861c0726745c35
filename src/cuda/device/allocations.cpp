#include "cuda/device/allocations.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "cuda/device/contexts.hpp"
#include "cuda/device/failure.hpp"
#include "support/align.hpp"

namespace lanewise::cuda {

using engine::MemoryKind;

namespace {

constexpr std::size_t kHostPageBytes = 4096;

// No host has this much, and sizes below it cannot overflow when they are padded.
constexpr std::size_t kMaxBytes = std::size_t{1} << 48;

const void* start_of(const engine::Region& region) {
  return reinterpret_cast<const void*>(region.begin);
}

}  // namespace

std::uint64_t Allocations::free_bytes() const {
  // Managed memory may exceed a GPU's, so it is not counted.
  const std::uint64_t used =
      memory_.bytes_in(MemoryKind::device) + memory_.bytes_in(MemoryKind::variable);
  return capacity_ - std::min(used, capacity_);
}

Allocations::Allocation& Allocations::add(const void* begin, MemoryKind kind, std::size_t bytes,
                                          unsigned flags) {
  return allocations_[begin] = {kind, bytes, flags, {}, {}, {Contexts::current(), ++last_serial_}};
}

void* Allocations::allocate(std::size_t bytes, MemoryKind kind, unsigned flags) {
  if (bytes == 0) return nullptr;
  if (kind == MemoryKind::device && bytes > free_bytes()) {
    throw Failure(cudaErrorMemoryAllocation,
                  fmt::format("{} bytes are asked for, and the GPU has {} of its {} left", bytes,
                              free_bytes(), capacity_));
  }
  const std::size_t alignment = kind == MemoryKind::pinned ? kHostPageBytes : kAllocationAlignment;
  void* begin = bytes < kMaxBytes ? memory_.allocate(bytes, kind, alignment) : nullptr;
  if (begin == nullptr) {
    throw Failure(cudaErrorMemoryAllocation,
                  fmt::format("the host has no room for {} more bytes", bytes));
  }
  add(begin, kind, bytes, flags);
  return begin;
}

void* Allocations::allocate_from(void* handle, const std::shared_ptr<Pool>& pool,
                                 std::size_t bytes) {
  require(pool->max_bytes == 0 || bytes <= pool->max_bytes - pool->used, cudaErrorMemoryAllocation);
  void* begin = allocate(bytes, MemoryKind::device);
  if (begin == nullptr) return nullptr;
  allocations_.at(begin).pool = pool;
  allocations_.at(begin).identity.pool = handle;
  pool->used += bytes;
  pool->used_high = std::max(pool->used_high, pool->used);
  pool->reserved_high = std::max(pool->reserved_high, pool->used);
  return begin;
}

std::shared_ptr<void> Allocations::reserve(std::size_t bytes) {
  void* begin = allocate(bytes, MemoryKind::device);
  allocations_.erase(begin);
  memory_.set_in_use(begin, false);
  return {begin, [this](void* storage) { memory_.release(storage); }};
}

void Allocations::activate(const std::shared_ptr<void>& storage, std::size_t bytes) {
  if (allocations_.contains(storage.get())) {
    throw Failure(cudaErrorInvalidValue,
                  "what the graph allocated in its last launch has not been freed; free it, or "
                  "instantiate with cudaGraphInstantiateFlagAutoFreeOnLaunch");
  }
  add(storage.get(), MemoryKind::device, bytes, 0).storage = storage;
  memory_.set_in_use(storage.get(), true);
}

void Allocations::register_host(void* begin, std::size_t bytes, unsigned flags) {
  require(begin != nullptr && bytes != 0 && bytes < kMaxBytes);
  if (const auto region = memory_.find(begin)) require(region->kind == MemoryKind::registered);
  require(memory_.add_region(begin, bytes), cudaErrorHostMemoryAlreadyRegistered);
  add(begin, MemoryKind::registered, bytes, flags);
}

bool Allocations::release(const void* begin, std::initializer_list<MemoryKind> kinds) {
  const auto found = allocations_.find(begin);
  if (found == allocations_.end()) return false;
  const Allocation& allocation = found->second;
  if (std::ranges::find(kinds, allocation.kind) == kinds.end()) return false;
  if (allocation.pool) allocation.pool->used -= allocation.bytes;
  if (allocation.storage) memory_.set_in_use(begin, false);
  const bool released = allocation.storage || memory_.release(begin);
  allocations_.erase(found);
  advice_.erase(begin);
  return released;
}

void Allocations::clear() {
  for (const auto& [begin, allocation] : allocations_) {
    memory_.set_in_use(begin, false);
    if (!allocation.storage) memory_.release(begin);
  }
  allocations_.clear();
  advice_.clear();
  memory_.release_all(MemoryKind::heap);
}

void Allocations::release_owned_by(const void* context) {
  std::vector<std::pair<const void*, MemoryKind>> owned;
  for (const auto& [begin, allocation] : allocations_) {
    // A pool's memory is the device's.
    if (allocation.identity.context == context && !allocation.pool) {
      owned.emplace_back(begin, allocation.kind);
    }
  }
  for (const auto& [begin, kind] : owned) release(begin, {kind});
}

Allocations::Identity Allocations::identity(const engine::Region& region) const {
  const auto found = allocations_.find(start_of(region));
  return found == allocations_.end() ? Identity{} : found->second.identity;
}

unsigned Allocations::host_flags(const void* pointer) const {
  const auto region = memory_.find(pointer);
  require(region && (region->kind == MemoryKind::pinned || region->kind == MemoryKind::registered));
  return allocations_.at(start_of(*region)).flags;
}

std::span<PageAdvice> Allocations::managed_pages(const void* begin, std::size_t bytes) {
  const auto address = reinterpret_cast<std::uint64_t>(begin);
  const auto region = memory_.find(address);
  require(region && region->kind == MemoryKind::managed);
  require(bytes != 0 && bytes <= region->end() - address);
  std::vector<PageAdvice>& pages = advice_[start_of(*region)];
  pages.resize(divide_up(region->size, kHostPageBytes));
  const std::uint64_t offset = address - region->begin;
  return std::span(pages)
      .first(divide_up(offset + bytes, kHostPageBytes))
      .subspan(offset / kHostPageBytes);
}

}  // namespace lanewise::cuda
