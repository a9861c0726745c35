#include "regroup/grouping/greedy.hpp"

#include <algorithm>
#include <limits>
#include <vector>

#include "engine/op.hpp"

namespace lanewise::regroup {
namespace {

using engine::kWarpSize;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// The groups that are not full yet. Their least and greatest costs are held column by column, so
// that one group is compared with all others in vector operations.
class Pool {
 public:
  Pool(const BlockVectors& vectors, std::span<std::uint32_t> threads)
      : vectors_(vectors), width_(vectors.columns().size()), retired_(threads.begin()) {
    for (std::size_t i = 0; i < threads.size(); ++i) {
      if (i == 0 || vectors.rank_of(threads[i]) != vectors.rank_of(threads[i - 1])) {
        members_.emplace_back();
      }
      members_.back().push_back(threads[i]);
    }
    stride_ = size();
    least_.resize(width_ * stride_);
    greatest_.resize(width_ * stride_);
    gains_.resize(stride_);
    priorities_.resize(stride_);
    for (std::size_t group = 0; group < size(); ++group) measure(group);
  }

  std::size_t size() const { return members_.size(); }
  std::size_t threads_in(std::size_t group) const { return members_[group].size(); }

  // At first a group's own cost, which no gain with it exceeds.
  float& priority(std::size_t group) { return priorities_[group]; }
  std::size_t foremost() const {
    return std::max_element(priorities_.begin(), priorities_.begin() + size()) -
           priorities_.begin();
  }

  // There must be another group.
  std::pair<std::size_t, float> best_partner(std::size_t group) {
    const std::size_t count = size();
    float* const gains = gains_.data();
    std::fill_n(gains, count, 0);
    for (std::size_t c = 0; c < width_; ++c) {
      const float* least = &least_[c * stride_];
      const float* greatest = &greatest_[c * stride_];
      const float low = least[group];
      const float high = greatest[group];
      for (std::size_t other = 0; other < count; ++other) {
        gains[other] += 2 * (least[other] < low ? least[other] : low) -
                        (greatest[other] > high ? greatest[other] : high);
      }
    }
    gains[group] = -kInfinity;
    const float* best = std::max_element(gains, gains + count);
    return {best - gains, *best};
  }

  // Moves as many threads as fit. Gives where `to` is afterwards, or size() if it has retired.
  std::size_t fill(std::size_t to, std::size_t from) {
    std::vector<std::uint32_t>& source = members_[from];
    if (source.size() + threads_in(to) > kWarpSize) put_closest_first(source, to);
    const auto end = source.begin() + std::min(source.size(), kWarpSize - threads_in(to));
    members_[to].insert(members_[to].end(), source.begin(), end);
    source.erase(source.begin(), end);
    if (source.empty()) {
      widen(to, from);
      remove(from);
      if (to == size()) to = from;
    } else {
      measure(from);
    }
    if (threads_in(to) < kWarpSize) return to;
    retire(to);
    return size();
  }

  void retire(std::size_t group) {
    retired_ = std::ranges::copy(members_[group], retired_).out;
    remove(group);
  }

 private:
  void put_closest_first(std::vector<std::uint32_t>& threads, std::size_t group) const {
    std::vector<std::pair<float, std::uint32_t>> losses;
    for (const std::uint32_t thread : threads) {
      float& loss = losses.emplace_back(0, thread).first;
      for (std::size_t c = 0; c < width_; ++c) {
        const auto own =
            float(vectors_.columns()[c].cost * vectors_.vector(vectors_.rank_of(thread))[c]);
        loss += std::max(own, greatest_[c * stride_ + group]) -
                2 * std::min(own, least_[c * stride_ + group]);
      }
    }
    std::ranges::sort(losses);
    for (std::size_t i = 0; i < threads.size(); ++i) threads[i] = losses[i].second;
  }

  void measure(std::size_t group) {
    priorities_[group] = 0;
    for (std::size_t c = 0; c < width_; ++c) {
      std::uint32_t least = std::numeric_limits<std::uint32_t>::max();
      std::uint32_t greatest = 0;
      for (const std::uint32_t thread : members_[group]) {
        const std::uint32_t count = vectors_.vector(vectors_.rank_of(thread))[c];
        least = std::min(least, count);
        greatest = std::max(greatest, count);
      }
      least_[c * stride_ + group] = float(vectors_.columns()[c].cost * least);
      greatest_[c * stride_ + group] = float(vectors_.columns()[c].cost * greatest);
      priorities_[group] += greatest_[c * stride_ + group];
    }
  }

  void widen(std::size_t to, std::size_t from) {
    for (std::size_t at = 0; at < least_.size(); at += stride_) {
      least_[at + to] = std::min(least_[at + to], least_[at + from]);
      greatest_[at + to] = std::max(greatest_[at + to], greatest_[at + from]);
    }
  }

  // The last group takes its place.
  void remove(std::size_t group) {
    const std::size_t last = size() - 1;
    for (std::size_t at = 0; at < least_.size(); at += stride_) {
      least_[at + group] = least_[at + last];
      greatest_[at + group] = greatest_[at + last];
    }
    priorities_[group] = priorities_[last];
    members_[group].swap(members_[last]);
    members_.pop_back();
  }

  const BlockVectors& vectors_;
  std::size_t width_;
  std::size_t stride_ = 0;
  std::span<std::uint32_t>::iterator retired_;
  std::vector<std::vector<std::uint32_t>> members_;
  std::vector<float> least_;
  std::vector<float> greatest_;
  std::vector<float> gains_;
  std::vector<float> priorities_;
};

}  // namespace

// A merge only lowers the gains with the merged group, so a priority stays an upper bound on those
// of its group. A pair is the best of all if its gain still leads once it has been worked out anew.
void group_by_merging(const BlockVectors& vectors, std::span<std::uint32_t> threads) {
  Pool pool(vectors, threads);
  while (pool.size() > 1) {
    std::size_t larger = pool.foremost();
    auto [smaller, gain] = pool.best_partner(larger);
    pool.priority(larger) = gain;
    if (pool.priority(pool.foremost()) > gain) continue;
    if (pool.threads_in(smaller) > pool.threads_in(larger)) std::swap(smaller, larger);
    pool.fill(larger, smaller);
  }
  if (pool.size() == 1) pool.retire(0);
}

void group_around_seeds(const BlockVectors& vectors, std::span<std::uint32_t> threads) {
  Pool pool(vectors, threads);
  for (std::size_t group = pool.size(); pool.size() > 1;) {
    if (group == pool.size()) group = pool.foremost();
    group = pool.fill(group, pool.best_partner(group).first);
  }
  if (pool.size() == 1) pool.retire(0);
}

}  // namespace lanewise::regroup
