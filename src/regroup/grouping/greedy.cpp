#include "regroup/grouping/greedy.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <vector>

#include "engine/op.hpp"

namespace lanewise::regroup {
namespace {

using engine::kWarpSize;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
// Groups are worked on so many at a time, in loops that the compiler turns into vector code.
constexpr std::size_t kTile = 16;
using Tile = std::array<float, kTile>;

// Where the largest is. The values come in whole tiles.
std::size_t largest_of(std::span<const float> values) {
  Tile most;
  most.fill(-kInfinity);
  for (std::size_t at = 0; at < values.size(); at += kTile) {
#pragma GCC unroll 4
    for (std::size_t i = 0; i < kTile; ++i) {
      most[i] = values[at + i] > most[i] ? values[at + i] : most[i];
    }
  }
  const float largest = std::ranges::max(most);
  std::size_t at = std::ranges::find(most, largest) - most.begin();
  while (values[at] < largest) at += kTile;
  return at;
}

// The groups that are not full yet. Their least and greatest costs are held column by column, so
// that one group is compared with all others in vector operations. A group keeps its place, and an
// empty place has a cost, and a gain with any group, of minus infinity.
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
    groups_ = members_.size();
    // With an odd number of tiles, the entries of a column do not compete for the cache's sets.
    members_.resize(((groups_ + kTile - 1) / kTile | 1) * kTile);
    least_.resize(width_ * places());
    greatest_.resize(width_ * places());
    costs_.resize(places());
    for (std::size_t group = 0; group < places(); ++group) measure(group);
  }

  std::size_t places() const { return members_.size(); }
  std::size_t groups() const { return groups_; }
  std::size_t threads_in(std::size_t group) const { return members_[group].size(); }
  std::size_t costliest() const { return largest_of(costs_); }

  // With the group in each place.
  void find_gains(std::size_t group, std::span<float> gains) const {
    for (std::size_t at = 0; at < places(); at += kTile) {
      Tile sums{};
      for (std::size_t row = 0; row < least_.size(); row += places()) {
        const float low = least_[row + group];
        const float high = greatest_[row + group];
        const float* least = &least_[row + at];
        const float* greatest = &greatest_[row + at];
#pragma GCC unroll 4
        for (std::size_t i = 0; i < kTile; ++i) {
          sums[i] += (least[i] < low ? least[i] : low) - (greatest[i] > high ? greatest[i] : high);
        }
      }
      std::ranges::copy(sums, &gains[at]);
    }
    gains[group] = -kInfinity;
  }

  // Moves as many threads as fit, and retires `to` if that fills it.
  void fill(std::size_t to, std::size_t from) {
    std::vector<std::uint32_t>& source = members_[from];
    if (source.size() + threads_in(to) > kWarpSize) put_closest_first(source, to);
    const auto end = source.begin() + std::min(source.size(), kWarpSize - threads_in(to));
    members_[to].insert(members_[to].end(), source.begin(), end);
    source.erase(source.begin(), end);
    groups_ -= source.empty();
    if (threads_in(to) == kWarpSize) {
      retire(to);
    } else {
      widen(to, from);
    }
    measure(from);
  }

  void retire(std::size_t group) {
    retired_ = std::ranges::copy(members_[group], retired_).out;
    members_[group].clear();
    --groups_;
    measure(group);
  }

 private:
  void put_closest_first(std::vector<std::uint32_t>& threads, std::size_t group) const {
    std::vector<std::pair<float, std::uint32_t>> losses;
    for (const std::uint32_t thread : threads) {
      float& loss = losses.emplace_back(0, thread).first;
      for (std::size_t c = 0; c < width_; ++c) {
        const auto own =
            float(vectors_.columns()[c].cost * vectors_.vector(vectors_.rank_of(thread))[c]);
        loss += std::max(own, greatest_[c * places() + group]) -
                std::min(2 * own, least_[c * places() + group]);
      }
    }
    std::ranges::sort(losses);
    for (std::size_t i = 0; i < threads.size(); ++i) threads[i] = losses[i].second;
  }

  void measure(std::size_t group) {
    const bool is_empty = members_[group].empty();
    costs_[group] = is_empty ? -kInfinity : 0;
    for (std::size_t c = 0; c < width_; ++c) {
      std::uint32_t least = std::numeric_limits<std::uint32_t>::max();
      std::uint32_t greatest = 0;
      for (const std::uint32_t thread : members_[group]) {
        const std::uint32_t count = vectors_.vector(vectors_.rank_of(thread))[c];
        least = std::min(least, count);
        greatest = std::max(greatest, count);
      }
      const double cost = vectors_.columns()[c].cost;
      least_[c * places() + group] = is_empty ? -kInfinity : float(2 * cost * least);
      greatest_[c * places() + group] = float(cost * greatest);
      costs_[group] += float(cost * greatest);
    }
  }

  void widen(std::size_t to, std::size_t from) {
    for (std::size_t at = 0; at < least_.size(); at += places()) {
      least_[at + to] = std::min(least_[at + to], least_[at + from]);
      greatest_[at + to] = std::max(greatest_[at + to], greatest_[at + from]);
    }
  }

  const BlockVectors& vectors_;
  std::size_t width_;
  std::size_t groups_ = 0;
  std::span<std::uint32_t>::iterator retired_;
  std::vector<std::vector<std::uint32_t>> members_;
  std::vector<float> least_;  // doubled, as it counts in a gain
  std::vector<float> greatest_;
  std::vector<float> costs_;  // before any merge into the group
};

// The gain of every pair of a pool's groups.
class Pairs {
 public:
  explicit Pairs(const Pool& pool)
      : pool_(pool), gains_(pool.places() * pool.places()), bounds_(pool.places(), -kInfinity) {
    for (std::size_t group = 0; group < pool.places(); ++group) refresh_row(group);
  }

  // A bound is no less than its group's gains with those that have not changed since it was set. So
  // every pair is under some bound, and one that reaches the highest is the best of all.
  std::pair<std::size_t, std::size_t> best() {
    for (;;) {
      const std::size_t group = largest_of(bounds_);
      const std::size_t partner = largest_of(row(group));
      if (row(group)[partner] >= bounds_[group]) return {group, partner};
      bounds_[group] = row(group)[partner];
    }
  }

  void note_change(std::size_t group) {
    refresh_row(group);
    for (std::size_t other = 0; other < pool_.places(); ++other) {
      row(other)[group] = row(group)[other];
    }
  }

 private:
  std::span<float> row(std::size_t group) {
    return std::span(gains_).subspan(group * pool_.places(), pool_.places());
  }

  void refresh_row(std::size_t group) {
    if (pool_.threads_in(group) == 0) {
      std::ranges::fill(row(group), bounds_[group] = -kInfinity);
      return;
    }
    pool_.find_gains(group, row(group));
    bounds_[group] = row(group)[largest_of(row(group))];
  }

  const Pool& pool_;
  std::vector<float> gains_;
  std::vector<float> bounds_;
};

}  // namespace

void group_by_merging(const BlockVectors& vectors, std::span<std::uint32_t> threads) {
  Pool pool(vectors, threads);
  Pairs pairs(pool);
  while (pool.groups() > 1) {
    auto [larger, smaller] = pairs.best();
    if (pool.threads_in(smaller) > pool.threads_in(larger)) std::swap(smaller, larger);
    pool.fill(larger, smaller);
    pairs.note_change(smaller);
    pairs.note_change(larger);
  }
  if (pool.groups() == 1) pool.retire(pool.costliest());
}

void group_around_seeds(const BlockVectors& vectors, std::span<std::uint32_t> threads) {
  Pool pool(vectors, threads);
  std::vector<float> gains(pool.places());
  while (pool.groups() > 1) {
    const std::size_t seed = pool.costliest();
    while (pool.threads_in(seed) != 0 && pool.groups() > 1) {
      pool.find_gains(seed, gains);
      pool.fill(seed, largest_of(gains));
    }
  }
  if (pool.groups() == 1) pool.retire(pool.costliest());
}

}  // namespace lanewise::regroup
