// Aligns two sequences after Smith and Waterman, with Gotoh's affine gaps: a gap costs something to
// open, and nothing to extend.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

namespace lanewise::optimize {

struct Alignment {
  double score = 0;
  std::vector<std::pair<std::size_t, std::size_t>> pairs;  // rising in both
};

// What pairing two elements earns, which may be less than 0; nothing if they cannot be paired.
using PairScore = std::function<std::optional<double>(std::size_t, std::size_t)>;

// The best alignment. If the sequences have more than `cells` pairs, it is the best that keeps to a
// band of that many around the diagonal.
Alignment align(std::size_t first_size, std::size_t second_size, const PairScore& score, double gap,
                std::size_t cells = 1'000'000);

}  // namespace lanewise::optimize
