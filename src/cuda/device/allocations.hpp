// The memory that a program has allocated or registered, within the capacity of the chosen GPU.
#pragma once

#include <driver_types.h>

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "cuda/device/advice.hpp"
#include "engine/memory.hpp"

namespace lanewise::cuda {

// Allocations start, and the rows of pitched ones are padded, as on a GPU.
inline constexpr std::size_t kAllocationAlignment = 512;

// A pool of the stream-ordered allocator. Freed memory goes straight back to the host, so what a
// pool has reserved is what is in use.
struct Pool {
  std::uint64_t max_bytes = 0;  // 0 is no limit
  std::uint64_t used = 0;
  std::uint64_t used_high = 0;
  std::uint64_t reserved_high = 0;
  std::uint64_t release_threshold = 0;
  int follow_event_dependencies = 1;
  int allow_opportunistic = 1;
  int allow_internal_dependencies = 1;
};

class Allocations {
 public:
  explicit Allocations(std::uint64_t capacity) : capacity_(capacity) {}

  engine::DeviceMemory& memory() { return memory_; }
  std::uint64_t free_bytes() const;

  // Null for no bytes.
  void* allocate(std::size_t bytes, engine::MemoryKind kind, unsigned flags = 0);
  void* allocate_from(void* handle, const std::shared_ptr<Pool>& pool, std::size_t bytes);

  // A graph's memory is held for as long as the graph is. Each launch makes it an allocation.
  std::shared_ptr<void> reserve(std::size_t bytes);
  void activate(const std::shared_ptr<void>& storage, std::size_t bytes);

  void register_host(void* begin, std::size_t bytes, unsigned flags);

  // False unless an allocation of one of those kinds starts at `begin`.
  bool release(const void* begin, std::initializer_list<engine::MemoryKind> kinds);

  // Releases all but the variables of modules.
  void clear();

  // An allocation belongs to the context that was current when it was made.
  void release_owned_by(const void* context);

  struct Identity {
    void* context = nullptr;
    std::uint64_t serial = 0;
    void* pool = nullptr;
  };
  Identity identity(const engine::Region& region) const;  // empty for a module's variable

  // The flags of the pinned or registered memory that holds an address.
  unsigned host_flags(const void* pointer) const;

  // The pages of a range, which must lie in one piece of managed memory.
  std::span<PageAdvice> managed_pages(const void* begin, std::size_t bytes);

 private:
  struct Allocation {
    engine::MemoryKind kind;
    std::size_t bytes;
    unsigned flags;
    std::shared_ptr<Pool> pool;
    std::shared_ptr<void> storage;  // of a graph's memory
    Identity identity;
  };

  Allocation& add(const void* begin, engine::MemoryKind kind, std::size_t bytes, unsigned flags);

  std::uint64_t capacity_;
  std::uint64_t last_serial_ = 0;
  engine::DeviceMemory memory_;
  std::map<const void*, Allocation> allocations_;
  std::map<const void*, std::vector<PageAdvice>> advice_;
};

}  // namespace lanewise::cuda
