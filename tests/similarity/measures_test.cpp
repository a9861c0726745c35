// The measures, clustering and the index, on cases small enough to work out on paper.
#include "similarity/measures.hpp"

#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "similarity/comparison.hpp"
#include "similarity/isorank.hpp"
#include "support/file.hpp"

namespace lanewise::similarity {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;
using testing::ThrowsMessage;
using Dense = std::vector<std::vector<double>>;

Signature with_matrix(const Dense& rows) {
  Signature signature;
  for (const std::vector<double>& row : rows) {
    std::vector<graph::Node> columns;
    std::vector<double> probabilities;
    for (graph::Node column = 0; column < row.size(); ++column) {
      if (row[column] == 0) continue;
      columns.push_back(column);
      probabilities.push_back(row[column]);
    }
    signature.transitions.add_row(columns, probabilities);
    signature.mixes.emplace_back();
  }
  return signature;
}

double distance(Measure measure, const Signature& first, const Signature& second) {
  const double forth = Query(measure, first).distance_to(second);
  EXPECT_NEAR(forth, Query(measure, second).distance_to(first), 1e-12);
  return forth;
}

const Dense kLoop{{0, 1, 0}, {0, 0.5, 0.5}, {0, 0, 0}};

TEST(Measures, CompareMatricesOfOneSize) {
  // The differences are 0.25 and 0.25. x.x = 1.5, y.y = 1.625 and x.y = 1.5.
  const Signature x = with_matrix(kLoop);
  const Signature y = with_matrix({{0, 1, 0}, {0, 0.75, 0.25}, {0, 0, 0}});
  EXPECT_DOUBLE_EQ(distance(Measure::manhattan, x, y), 0.5);
  EXPECT_DOUBLE_EQ(distance(Measure::euclidean, x, y), std::sqrt(0.125));
  EXPECT_DOUBLE_EQ(distance(Measure::minkowski, x, y), std::cbrt(0.03125));
  EXPECT_DOUBLE_EQ(distance(Measure::cosine, x, y), 1 - 1.5 / std::sqrt(1.5 * 1.625));
  EXPECT_DOUBLE_EQ(distance(Measure::jaccard, x, y), 0.125 / 1.625);
  // Of the 2 in each matrix, 1 + 0.5 + 0.25 is in both.
  EXPECT_DOUBLE_EQ(distance(Measure::isorank, x, y), 1 - 1.75 / 2.25);
}

TEST(Measures, InterpolateTheSmallerMatrix) {
  // y grows to {{0, 0.5, 1}, {0, 0.25, 0.5}, {0, 0, 0}}, so the differences are 0.5, 1 and 0.25.
  // x.x = 1.5, y.y = 1.5625 and x.y = 0.875.
  const Signature x = with_matrix(kLoop);
  const Signature y = with_matrix({{0, 1}, {0, 0}});
  EXPECT_DOUBLE_EQ(distance(Measure::manhattan, x, y), 1.75);
  EXPECT_DOUBLE_EQ(distance(Measure::euclidean, x, y), std::sqrt(1.3125));
  EXPECT_DOUBLE_EQ(distance(Measure::minkowski, x, y), std::cbrt(1.140625));
  EXPECT_DOUBLE_EQ(distance(Measure::cosine, x, y), 1 - 0.875 / std::sqrt(1.5 * 1.5625));
  EXPECT_DOUBLE_EQ(distance(Measure::jaccard, x, y), 0.6);
}

double interpolated(const Dense& matrix, double row, double column) {
  double sum = 0;
  for (std::size_t i = 0; i < matrix.size(); ++i) {
    for (std::size_t j = 0; j < matrix.size(); ++j) {
      sum += matrix[i][j] * std::max(1 - std::abs(row - i), 0.0) *
             std::max(1 - std::abs(column - j), 0.0);
    }
  }
  return sum;
}

TEST(Measures, SparseSumsAgreeWithTheDefinition) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the test must repeat
  const auto matrix = [&](std::size_t size) {
    Dense rows(size, std::vector<double>(size));
    for (std::size_t entry = 0; entry < 2 * size; ++entry)
      rows[entry / 2][random() % size] = random() % 9 / 8.0;
    return rows;
  };
  for (int trial = 0; trial < 100; ++trial) {
    const Dense large = matrix(2 + random() % 14);
    const Dense small = matrix(1 + random() % large.size());
    const double scale = (small.size() - 1.0) / (large.size() - 1.0);
    ElementSums expected;
    for (std::size_t i = 0; i < large.size(); ++i) {
      for (std::size_t j = 0; j < large.size(); ++j) {
        const double y = interpolated(small, i * scale, j * scale);
        const double difference = std::abs(large[i][j] - y);
        expected.absolute += difference;
        expected.squared += std::pow(difference, 2);
        expected.cubed += std::pow(difference, 3);
        expected.xy += large[i][j] * y;
        expected.yy += y * y;
      }
    }
    const ElementSums sums =
        element_sums(with_matrix(large).transitions, with_matrix(small).transitions);
    for (const auto member : {&ElementSums::absolute, &ElementSums::squared, &ElementSums::cubed,
                              &ElementSums::xy, &ElementSums::yy}) {
      ASSERT_NEAR(sums.*member, expected.*member, 1e-9) << trial;
    }
  }
}

TEST(Measures, IsoRankSolvesItsEquation) {
  // On two single edges, a pair's only neighbour is the opposite pair, so that
  // R[0][0] = (E[0][0] + alpha E[1][1]) / (1 + alpha).
  PairScores prior(2, 2);
  prior.values = {5, 1, 3, 1};
  const PairScores scores = isorank({{1}, {}}, {{1}, {}}, prior);
  EXPECT_THAT(scores.values,
              testing::Pointwise(testing::DoubleNear(1e-4), {0.35, 0.175, 0.225, 0.25}));
  EXPECT_THAT(best_pairs(scores), ElementsAre(Pair(0, 0), Pair(1, 1)));
  prior.values = {2, 3, 0, 2};
  EXPECT_THAT(best_pairs(prior), ElementsAre(Pair(0, 1)));
  EXPECT_THROW(PairScores(5000, 5000), InputError);
}

TEST(Measures, OnlyIsoRankAmongThePapersIgnoresNumbering) {
  Signature x = with_matrix({{0, 1, 0, 0}, {0, 0.75, 0.25, 0}, {0, 0, 0, 1}, {0, 0, 0, 0}});
  Signature y = with_matrix({{0, 0, 1, 0}, {0, 0, 0, 1}, {0, 0.25, 0.75, 0}, {0, 0, 0, 0}});
  x.mixes[1] = y.mixes[2] = {9, 0, 2, 1, 0};
  x.mixes[2] = y.mixes[1] = {0, 4, 1, 0, 0};
  EXPECT_EQ(distance(Measure::isorank, x, y), 0);
  EXPECT_DOUBLE_EQ(distance(Measure::manhattan, x, y), 6);
}

Features counted_features(const std::vector<std::tuple<Family, std::uint64_t, double>>& amounts,
                          FeatureCounter::Scale scale) {
  FeatureCounter counter;
  for (const auto& [family, name, amount] : amounts) counter.add(family, name << 50, amount);
  return counter.finish(scale);
}

TEST(Measures, DataflowIsTheMeanOfWeightedJaccardDistances) {
  using enum Family;
  const auto root = FeatureCounter::Scale::root;
  // Roots: dataflow (2, 3, 0) and (1, 3, 1); shares of the mix (3/4, 1/4) and (1/4, 3/4).
  const Signature x{counted_features({{dataflow, 1, 3},
                                      {dataflow, 2, 9},
                                      {dataflow, 1, 1},
                                      {mix, 1, 3},
                                      {mix, 2, 1},
                                      {constants, 1, 4}},
                                     root)};
  const Signature y{counted_features(
      {{dataflow, 1, 1}, {dataflow, 2, 9}, {dataflow, 3, 1}, {mix, 1, 10}, {mix, 2, 30}}, root)};
  EXPECT_DOUBLE_EQ(distance(Measure::dataflow, x, y), ((1 - 4.0 / 6) + (1 - 0.5 / 1.5) + 1) / 6);
  EXPECT_EQ(distance(Measure::dataflow, x, x), 0);
}

TEST(Measures, OpcodesIsTheWeightedJaccardDistanceOfCounts) {
  using enum Family;
  const auto linear = FeatureCounter::Scale::linear;
  const Signature x{.opcodes = counted_features({{operations, 1, 4}, {operations, 2, 1}}, linear)};
  const Signature y{.opcodes = counted_features({{operations, 1, 2}, {operations, 3, 3}}, linear)};
  EXPECT_DOUBLE_EQ(distance(Measure::opcodes, x, y), 1 - 2.0 / 8);
  EXPECT_THAT([] { find_measure("hamming"); }, ThrowsMessage<InputError>(HasSubstr("isorank")));
}

DistanceMatrix on_a_line(const std::vector<double>& points) {
  DistanceMatrix distances(points.size());
  for (std::size_t row = 0; row < points.size(); ++row) {
    for (std::size_t column = 0; column < row; ++column)
      distances.set(row, column, std::abs(points[row] - points[column]));
  }
  return distances;
}

TEST(Clustering, JoinsByAverageDistance) {
  const DistanceMatrix distances = on_a_line({20, 0, 24, 1, 3});
  const Dendrogram tree = build_dendrogram(distances);
  ASSERT_EQ(tree.size(), 4U);
  EXPECT_EQ(tree[0], (Merge{1, 3, 1}));
  EXPECT_EQ(tree[1], (Merge{5, 4, 2.5}));
  EXPECT_EQ(tree[2], (Merge{0, 2, 4}));
  EXPECT_NEAR(tree[3].height, 22 - 4.0 / 3, 1e-5);
  EXPECT_THAT(leaf_order(tree), ElementsAre(0, 2, 1, 3, 4));
  EXPECT_EQ(clusters_at(tree, 2.5), 3U);

  const std::vector<Cluster> clusters = cut(tree, distances, 2);
  ASSERT_EQ(clusters.size(), 2U);
  EXPECT_THAT(clusters[0].members, ElementsAre(1, 3, 4));
  EXPECT_EQ(clusters[0].representative, 3U);
  EXPECT_EQ(clusters[0].radius, 2);
  EXPECT_EQ(cut(tree, distances, 99).size(), 5U);
}

TEST(Clustering, TakesTiesAndASingleKernel) {
  const DistanceMatrix ties = on_a_line({7, 7, 7, 9, 9, 7});
  const Dendrogram tree = build_dendrogram(ties);
  EXPECT_THAT(cut(tree, ties, clusters_at(tree, 0)).at(0).members, ElementsAre(0, 1, 2, 5));
  EXPECT_THAT(cut(build_dendrogram(DistanceMatrix(1)), DistanceMatrix(1), 1).at(0).members,
              ElementsAre(0));
}

class SavedIndex : public testing::Test {
 protected:
  SavedIndex() {
    for (const double trips : {1, 9, 4}) {
      Kernel kernel{{"a b.so", "k" + std::to_string(kernels.size()), true, 90, false, 7},
                    with_matrix({{0, 1, 0}, {0, 1 - 1 / trips, 1 / trips}, {0, 0, 0}})};
      kernel.signature.features = kernel.signature.opcodes =
          counted_features({{Family::dataflow, 1, trips}}, FeatureCounter::Scale::root);
      kernels.push_back(kernel);
    }
    write_index(path, kernels);
  }

  std::string error_for(const std::string& bytes) const {
    write_file_atomically(path, bytes);
    try {
      return std::to_string(Index(path).size());
    } catch (const InputError& error) {
      return error.what();
    }
  }

  TemporaryDirectory directory;
  std::filesystem::path path = directory.path() / "corpus.lwi";
  std::vector<Kernel> kernels;
};

TEST_F(SavedIndex, GivesTheDistancesOfADirectComparison) {
  const Index index(path);
  ASSERT_EQ(index.size(), 3U);
  EXPECT_TRUE(index.signature(1) == kernels[1].signature);
  for (const std::string_view name : kMeasureNames) {
    const Measure measure = find_measure(name);
    const std::vector<Neighbour> found = index.nearest(kernels[1].signature, measure, 2);
    ASSERT_EQ(found.size(), 2U);
    EXPECT_TRUE(found[0].identity == kernels[1].identity) << name;
    EXPECT_EQ(found[0].distance, 0) << name;
    EXPECT_EQ(found[1].identity.name, "k2") << name;
    EXPECT_EQ(found[1].distance, distance(measure, kernels[1].signature, kernels[2].signature));
  }
  EXPECT_EQ(index.nearest(kernels[0].signature, Measure::dataflow, 99).size(), 3U);
}

TEST_F(SavedIndex, IsRefusedAfterAnyDamage) {
  const std::string bytes = read_file(path);
  for (std::size_t at = 0; at < bytes.size(); at += 3) {
    std::string changed = bytes;
    changed[at] ^= 4;
    ASSERT_THAT(error_for(changed), HasSubstr("corpus.lwi: error")) << at;
    ASSERT_THAT(error_for(bytes.substr(0, at)), HasSubstr("corpus.lwi: error")) << at;
  }
  std::string newer = bytes;
  ++newer[8];
  EXPECT_THAT(error_for(newer), testing::AllOf(HasSubstr("version"), HasSubstr("--save-index")));
}

}  // namespace
}  // namespace lanewise::similarity
