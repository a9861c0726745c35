// The threads that a claim compares with each other, and what their ids can be.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "analysis/value.hpp"
#include "ptx/module.hpp"

namespace lanewise::analysis {

inline constexpr unsigned kWarpLanes = 32;
inline constexpr unsigned kMaxBlockThreads = 1024;

enum class Scope : std::uint8_t {
  warp,   // any warp of any launch: the results are proofs
  block,  // the whole thread block, which is what a barrier cares about
  // A warp of a block whose width, if it is not known, is a multiple of 32.
  row,
  // Such a warp that also lies away from all bounds: `i < n`, `min(i, n)` and `i / n` come out
  // alike in its lanes. This describes most warps, and proves nothing.
  interior,
};

using ThreadId = std::array<std::uint16_t, 3>;

// Thread number `index` of a block, x varying fastest.
inline ThreadId thread_at(unsigned index, const ptx::Extent& block) {
  return {std::uint16_t(index % block[0]), std::uint16_t(index / block[0] % block[1]),
          std::uint16_t(index / block[0] / block[1])};
}

class ThreadGroups {
 public:
  // The kernel's .reqntid goes before `block`.
  ThreadGroups(const ptx::Function& kernel, std::optional<ptx::Extent> block, Scope scope);

  Scope scope() const { return scope_; }
  const std::optional<ptx::Extent>& block() const { return block_; }
  bool has_only_whole_warps() const {
    return !threads_.empty() && threads_.size() % kWarpLanes == 0;
  }

  // Every group that there can be; none if the block's shape is unknown.
  unsigned group_count() const { return (threads_.size() + group_size_ - 1) / group_size_; }
  std::span<const ThreadId> group(unsigned index) const;

  Value special_register(ptx::Special special) const;

 private:
  Value thread_id(unsigned dimension) const;
  Value block_size(unsigned dimension) const;
  Value lane_id() const;

  std::optional<ptx::Extent> block_;
  Scope scope_;
  unsigned max_threads_ = kMaxBlockThreads;
  unsigned group_size_ = kWarpLanes;
  std::vector<ThreadId> threads_;
  std::array<bool, 3> varies_{true, true, true};  // within some group
};

// A value's formula in one thread, with 0 for all that is not known of it.
inline std::uint64_t offset_in(const Value& value, const ThreadId& thread) {
  return value.base + std::uint64_t(value.stride[0]) * thread[0] +
         std::uint64_t(value.stride[1]) * thread[1] + std::uint64_t(value.stride[2]) * thread[2];
}

}  // namespace lanewise::analysis
