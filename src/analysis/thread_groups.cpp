#include "analysis/thread_groups.hpp"

#include <algorithm>
#include <bit>

#include "ptx/opcodes.hpp"

namespace lanewise::analysis {
namespace {

constexpr unsigned kLaneBits = std::countr_zero(kWarpLanes);

// The number of threads, or 0 for a shape that no GPU launches.
unsigned threads_in(const std::optional<ptx::Extent>& extent) {
  if (!extent || std::ranges::max(*extent) > kMaxBlockThreads) return 0;
  const unsigned count = (*extent)[0] * (*extent)[1] * (*extent)[2];
  return count <= kMaxBlockThreads ? count : 0;
}

}  // namespace

ThreadGroups::ThreadGroups(const ptx::Function& kernel, std::optional<ptx::Extent> block,
                           Scope scope)
    : block_(kernel.required_threads ? kernel.required_threads : block), scope_(scope) {
  if (threads_in(block_) == 0) block_.reset();
  if (threads_in(kernel.max_threads) != 0) max_threads_ = threads_in(kernel.max_threads);
  if (scope == Scope::block) group_size_ = kMaxBlockThreads;
  if (!block_ && (scope == Scope::warp || scope == Scope::block)) return;

  const ptx::Extent shape = block_.value_or(ptx::Extent{max_threads_, 1, 1});
  varies_ = {};
  for (unsigned i = 0; i < threads_in(shape); ++i) {
    threads_.push_back(thread_at(i, shape));
    const ThreadId& first = threads_[i - i % group_size_];
    for (unsigned d = 0; d < varies_.size(); ++d) varies_[d] |= threads_[i][d] != first[d];
  }
}

std::span<const ThreadId> ThreadGroups::group(unsigned index) const {
  const std::span<const ThreadId> rest = std::span(threads_).subspan(index * group_size_);
  return rest.first(std::min<std::size_t>(rest.size(), group_size_));
}

Value ThreadGroups::thread_id(unsigned dimension) const {
  const unsigned magnitude = std::bit_width((block_ ? (*block_)[dimension] : max_threads_) - 1);
  if (!varies_[dimension]) return Value::uniform(32, 0, magnitude);
  Value id = Value::constant(0, 32);
  id.stride[dimension] = 1;
  id.magnitude = magnitude;
  return normalized(id);
}

Value ThreadGroups::block_size(unsigned dimension) const {
  if (block_) return Value::constant((*block_)[dimension], 32);
  const bool whole_rows = dimension == 0 && !threads_.empty();
  return Value::uniform(32, whole_rows ? kLaneBits : 0, std::bit_width(max_threads_));
}

// The thread's number in its block, less a multiple of 32 that its warp shares.
Value ThreadGroups::lane_id() const {
  if (scope_ == Scope::block) return Value::divergent(32, kLaneBits);
  Value number = thread_id(2);
  for (const unsigned d : {1, 0}) number = add(multiply(number, block_size(d)), thread_id(d));
  Value lane = add(number, Value::uniform(32, kLaneBits));
  lane.magnitude = kLaneBits;
  return normalized(lane);
}

Value ThreadGroups::special_register(ptx::Special special) const {
  using enum ptx::Special;
  const unsigned width = ptx::bits_of(ptx::type_of(special));
  switch (special) {
    case tid_x: return thread_id(0);
    case tid_y: return thread_id(1);
    case tid_z: return thread_id(2);
    case ntid_x: return block_size(0);
    case ntid_y: return block_size(1);
    case ntid_z: return block_size(2);
    case laneid: return lane_id();
    case ctaid_x:
    case nctaid_x: return Value::uniform(width, 0, 31);
    case ctaid_y:
    case ctaid_z:
    case nctaid_y:
    case nctaid_z: return Value::uniform(width, 0, 16);
    case warpid: return scope_ == Scope::block ? Value::divergent(width) : Value::uniform(width);
    // Lanes that read a counter a moment apart get different values, and may meet again later.
    case clock:
    case clock_hi:
    case clock64:
    case globaltimer:
    case globaltimer_lo:
    case globaltimer_hi:
    case pm:
    case pm_64: return Value::divergent(width);
    default: return ptx::varies_by_lane(special) ? Value::divergent(width) : Value::uniform(width);
  }
}

}  // namespace lanewise::analysis
