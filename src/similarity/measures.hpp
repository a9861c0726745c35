// Distances between kernels. Each is 0 from a kernel to itself.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "similarity/kernel.hpp"

namespace lanewise::similarity {

enum class Measure : std::uint8_t {
  dataflow,  // the default: the mean of the distances in each family of features
  // The paper's, on transition matrices.
  euclidean,
  manhattan,
  minkowski,  // of order 3
  cosine,
  jaccard,
  isorank,  // the share of the transitions that IsoRank's alignment does not preserve
  opcodes,  // the weighted Jaccard distance of plain opcode counts, as a baseline
};

inline constexpr std::array<std::string_view, 8> kMeasureNames{
    "dataflow", "euclidean", "manhattan", "minkowski", "cosine", "jaccard", "isorank", "opcodes"};

inline std::string_view name_of(Measure measure) {
  return kMeasureNames.at(static_cast<std::size_t>(measure));
}

// An unknown name is an InputError.
Measure find_measure(std::string_view name);

// Whether its distances end at 1.
bool is_bounded(Measure measure);

double dataflow_distance(const FamilyDistances& families);

// One signature, which must outlive this, arranged to be compared with many.
class Query {
 public:
  Query(Measure measure, const Signature& signature);

  double distance_to(const Signature& other) const;

 private:
  Measure measure_;
  const Signature& signature_;
  FeatureProbe probe_;
};

// Symmetric, with zeros on its diagonal.
class DistanceMatrix {
 public:
  DistanceMatrix() = default;
  explicit DistanceMatrix(std::size_t size) : size_(size), lower_(size * (size - 1) / 2) {}

  std::size_t size() const { return size_; }
  double at(std::size_t first, std::size_t second) const {
    return first == second ? 0 : lower_[position(first, second)];
  }
  void set(std::size_t first, std::size_t second, double distance) {
    lower_[position(first, second)] = static_cast<float>(distance);
  }

 private:
  static std::size_t position(std::size_t first, std::size_t second) {
    if (first < second) std::swap(first, second);
    return first * (first - 1) / 2 + second;
  }

  std::size_t size_ = 0;
  std::vector<float> lower_;
};

// In parallel.
DistanceMatrix all_pairs(Measure measure, std::span<const Kernel> kernels, unsigned threads);

}  // namespace lanewise::similarity
