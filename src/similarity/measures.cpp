#include "similarity/measures.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "jobs/parallel.hpp"
#include "similarity/hash.hpp"
#include "similarity/isorank.hpp"
#include "similarity/pieces.hpp"
#include "support/error.hpp"

namespace lanewise::similarity {
namespace {

// The ones keep two empty blocks alike, and no pair at zero.
double likeness(const Mix& first, const Mix& second) {
  double least = 1;
  double most = 1;
  for (std::size_t category = 0; category < kCategories; ++category) {
    least += std::min(first[category], second[category]);
    most += std::max(first[category], second[category]);
  }
  return least / most;
}

std::vector<std::uint64_t> keys_of(const Signature& signature) {
  std::vector<std::uint64_t> keys;
  for (const Mix& mix : signature.mixes) {
    std::uint64_t key = 0;
    for (const float count : mix) key = hash(key, std::bit_cast<std::uint32_t>(count));
    keys.push_back(key);
  }
  return keys;
}

graph::Graph part_of(const graph::Graph& edges, graph::Node first, std::uint32_t count) {
  std::vector<graph::Node> nodes(count);
  std::iota(nodes.begin(), nodes.end(), first);
  return subgraph(edges, nodes);
}

// For each block of the first, its counterpart or kNoNode.
std::vector<graph::Node> align(const Signature& first, const Signature& second) {
  const auto rows = static_cast<std::uint32_t>(first.mixes.size());
  const auto columns = static_cast<std::uint32_t>(second.mixes.size());
  const graph::Graph first_edges = first.transitions.graph();
  const graph::Graph second_edges = second.transitions.graph();
  std::vector<graph::Node> partner(rows, graph::kNoNode);
  for (const PiecePair& piece : std::size_t{rows} * columns <= kMaxWholePairs
                                    ? std::vector{PiecePair{0, rows, 0, columns}}
                                    : cut_into_pieces(keys_of(first), keys_of(second))) {
    PairScores prior(piece.rows, piece.columns);
    for (std::size_t row = 0; row < prior.rows; ++row) {
      for (std::size_t column = 0; column < prior.columns; ++column) {
        prior.at(row, column) =
            likeness(first.mixes[piece.first_row + row], second.mixes[piece.first_column + column]);
      }
    }
    for (const auto& [row, column] : best_pairs(
             isorank(part_of(first_edges, piece.first_row, piece.rows),
                     part_of(second_edges, piece.first_column, piece.columns), std::move(prior)))) {
      partner[piece.first_row + row] = piece.first_column + column;
    }
  }
  return partner;
}

double isorank_distance(const Signature& first, const Signature& second) {
  const std::vector<graph::Node> partner = align(first, second);
  double preserved = 0;
  for (std::size_t row = 0; row < partner.size(); ++row) {
    if (partner[row] == graph::kNoNode) continue;
    for (const TransitionMatrix::Entry& entry : first.transitions.row(row)) {
      preserved += std::min<double>(entry.probability,
                                    second.transitions.at(partner[row], partner[entry.column]));
    }
  }
  const auto total = [](const TransitionMatrix& matrix) {
    double sum = 0;
    for (const TransitionMatrix::Entry& entry : matrix.entries) sum += entry.probability;
    return sum;
  };
  const double either = total(first.transitions) + total(second.transitions) - preserved;
  return either > 0 ? std::max(1 - preserved / either, 0.0) : 0;
}

double matrix_distance(Measure measure, const ElementSums& sums) {
  if (sums.squared == 0) return 0;
  switch (measure) {
    case Measure::euclidean: return std::sqrt(sums.squared);
    case Measure::manhattan: return sums.absolute;
    case Measure::minkowski: return std::cbrt(sums.cubed);
    case Measure::cosine:
      return sums.xy == 0 ? 1 : std::max(1 - sums.xy / std::sqrt(sums.xx * sums.yy), 0.0);
    default: return std::min(sums.squared / (sums.xx + sums.yy - sums.xy), 1.0);
  }
}

std::span<const Feature> features_for(Measure measure, const Signature& signature) {
  if (measure == Measure::dataflow) return signature.features;
  return measure == Measure::opcodes ? signature.opcodes : std::span<const Feature>();
}

}  // namespace

Measure find_measure(std::string_view name) {
  const auto* found = std::ranges::find(kMeasureNames, name);
  if (found != kMeasureNames.end()) return static_cast<Measure>(found - kMeasureNames.begin());
  throw InputError({}, fmt::format("unknown measure '{}'", name),
                   fmt::format("use one of {}", fmt::join(kMeasureNames, ", ")));
}

bool is_bounded(Measure measure) {
  return measure != Measure::euclidean && measure != Measure::manhattan &&
         measure != Measure::minkowski;
}

double dataflow_distance(const FamilyDistances& families) {
  return std::accumulate(families.begin(), families.end(), 0.0) / kFamilies;
}

Query::Query(Measure measure, const Signature& signature)
    : measure_(measure), signature_(signature), probe_(features_for(measure, signature)) {}

double Query::distance_to(const Signature& other) const {
  switch (measure_) {
    case Measure::dataflow: return dataflow_distance(probe_.distances(other.features));
    case Measure::opcodes: return probe_.pooled_distance(other.opcodes);
    case Measure::isorank: return isorank_distance(signature_, other);
    default:
      return matrix_distance(measure_, element_sums(signature_.transitions, other.transitions));
  }
}

DistanceMatrix all_pairs(Measure measure, std::span<const Kernel> kernels, unsigned threads) {
  DistanceMatrix distances(kernels.size());
  jobs::for_each_index(kernels.size(), threads, [&](std::size_t row) {
    const Query query(measure, kernels[row].signature);
    for (std::size_t column = 0; column < row; ++column) {
      distances.set(row, column, query.distance_to(kernels[column].signature));
    }
  });
  return distances;
}

}  // namespace lanewise::similarity
