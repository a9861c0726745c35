// Weighted sets of hashed features, and the distance between two of them.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace lanewise::similarity {

enum class Family : std::uint8_t {
  mix,         // each operation's share of those executed
  operations,  // how many there are of each
  dataflow,    // which operations feed which, one and two steps back
  provenance,  // which parameters and thread indices each operation depends on
  constants,   // literals and address offsets
  structure,   // loop depths, and what stands together in a block or follows it
};
inline constexpr std::size_t kFamilies = 6;

std::string_view name_of(Family family);

// Weights are whole numbers, so that no sum depends on its order.
struct Feature {
  static constexpr unsigned kFamilyShift = 29;

  std::uint32_t key = 0;  // its family, above a hash
  std::uint32_t weight = 0;

  std::size_t family() const { return key >> kFamilyShift; }
  bool operator==(const Feature&) const = default;
};

// Sorted by key, each key once.
using Features = std::vector<Feature>;

class FeatureCounter {
 public:
  enum class Scale : std::uint8_t {
    linear,
    root,   // so that a loop unrolled many times does not drown the rest
    share,  // of its family's total
  };

  void add(Family family, std::uint64_t hash, double amount = 1);
  void add(std::span<const Feature> features);  // that were scaled linearly

  // The sums of what was added. The mix is always scaled to shares.
  Features finish(Scale scale);

 private:
  std::vector<std::pair<std::uint32_t, std::uint64_t>> amounts_;
};

// For each family, the weighted Jaccard distance 1 - sum(min) / sum(max), which is a metric.
using FamilyDistances = std::array<double, kFamilies>;

// One set, arranged to be compared with many.
class FeatureProbe {
 public:
  explicit FeatureProbe(std::span<const Feature> features);

  FamilyDistances distances(std::span<const Feature> other) const;

  // The same distance over all features at once, whatever their families.
  double pooled_distance(std::span<const Feature> other) const;

 private:
  struct Overlap {
    std::array<std::uint64_t, 8> least{};  // for any three bits of family
    std::array<std::uint64_t, 8> total{};  // of both sets
  };
  Overlap overlap(std::span<const Feature> other) const;

  std::vector<Feature> table_;  // open addressing; weight 0 marks a free slot
  std::array<std::uint64_t, 8> totals_{};
};

}  // namespace lanewise::similarity
