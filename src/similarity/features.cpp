#include "similarity/features.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

namespace lanewise::similarity {
namespace {

constexpr double kAmountUnit = 1 << 20;  // fixed point, while counting
constexpr double kWeightUnit = 1 << 8;
constexpr double kShareUnit = 1 << 16;
constexpr double kMaxWeight = 1U << 31;

double jaccard(std::uint64_t least, std::uint64_t total) {
  return total == 0 ? 0 : static_cast<double>(total - 2 * least) / (total - least);
}

}  // namespace

std::string_view name_of(Family family) {
  constexpr std::array<std::string_view, kFamilies> kNames{"mix",        "operations", "dataflow",
                                                           "provenance", "constants",  "structure"};
  return kNames.at(static_cast<std::size_t>(family));
}

void FeatureCounter::add(Family family, std::uint64_t hash, double amount) {
  const auto key = static_cast<std::uint32_t>(family) << Feature::kFamilyShift |
                   static_cast<std::uint32_t>(hash >> (64 - Feature::kFamilyShift));
  amounts_.emplace_back(key, std::llround(amount * kAmountUnit));
}

void FeatureCounter::add(std::span<const Feature> features) {
  for (const Feature& feature : features) {
    amounts_.emplace_back(feature.key, std::llround(feature.weight * (kAmountUnit / kWeightUnit)));
  }
}

Features FeatureCounter::finish(Scale scale) {
  std::ranges::sort(amounts_);
  std::array<std::uint64_t, kFamilies> totals{};
  for (const auto& [key, amount] : amounts_) totals[Feature{key}.family()] += amount;

  Features features;
  for (auto next = amounts_.begin(); next != amounts_.end();) {
    Feature feature{next->first};
    std::uint64_t sum = 0;
    for (; next != amounts_.end() && next->first == feature.key; ++next) sum += next->second;
    if (sum == 0) continue;
    double weight = sum / kAmountUnit;
    weight = (scale == Scale::root ? std::sqrt(weight) : weight) * kWeightUnit;
    if (scale == Scale::share || feature.family() == static_cast<std::size_t>(Family::mix)) {
      weight = kShareUnit * sum / totals[feature.family()];
    }
    feature.weight = std::llround(std::min(weight, kMaxWeight));
    if (feature.weight != 0) features.push_back(feature);
  }
  return features;
}

// At most an eighth full, so that most searches for an absent key end at the first slot.
FeatureProbe::FeatureProbe(std::span<const Feature> features)
    : table_(std::bit_ceil(8 * features.size() + 1)) {
  const std::size_t mask = table_.size() - 1;
  for (const Feature& feature : features) {
    std::size_t slot = feature.key & mask;
    while (table_[slot].weight != 0) slot = (slot + 1) & mask;
    table_[slot] = feature;
    totals_[feature.family()] += feature.weight;
  }
}

FeatureProbe::Overlap FeatureProbe::overlap(std::span<const Feature> other) const {
  Overlap result{.total = totals_};
  const std::size_t mask = table_.size() - 1;
  for (const Feature& feature : other) {
    std::size_t slot = feature.key & mask;
    // One test, and one that seldom passes: a free slot and a match both end the search.
    while (std::uint64_t{table_[slot].weight} * (table_[slot].key ^ feature.key) != 0) {
      slot = (slot + 1) & mask;
    }
    result.least[feature.family()] += std::min(table_[slot].weight, feature.weight);
    result.total[feature.family()] += feature.weight;
  }
  return result;
}

FamilyDistances FeatureProbe::distances(std::span<const Feature> other) const {
  const Overlap sums = overlap(other);
  FamilyDistances result{};
  for (std::size_t family = 0; family < kFamilies; ++family) {
    result[family] = jaccard(sums.least[family], sums.total[family]);
  }
  return result;
}

double FeatureProbe::pooled_distance(std::span<const Feature> other) const {
  const Overlap sums = overlap(other);
  return jaccard(std::reduce(sums.least.begin(), sums.least.end()),
                 std::reduce(sums.total.begin(), sums.total.end()));
}

}  // namespace lanewise::similarity
