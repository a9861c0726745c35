// SPEA2 on two problems of Zitzler, Deb and Thiele (2000), whose fronts are known.
#include "optimize/schedule/spea2.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <numbers>
#include <numeric>

namespace lanewise::optimize {
namespace {

constexpr std::size_t kGenes = 30;
constexpr std::size_t kPopulation = 60;
constexpr int kGenerations = 250;

using Problem = Objectives (*)(double first, double g);

Objectives zdt1(double x, double g) { return {x, g * (1 - std::sqrt(x / g))}; }

Objectives zdt3(double x, double g) {
  return {x, g * (1 - std::sqrt(x / g) - x / g * std::sin(10 * std::numbers::pi * x))};
}

std::vector<Individual> evolve(Problem problem, std::uint64_t seed,
                               int generations = kGenerations) {
  Spea2 spea2({.archive = kPopulation}, seed);
  Random random(seed);
  std::vector<Genome> genomes(kPopulation);
  for (Genome& genome : genomes) genome = random.genome(kGenes);
  for (int generation = 0; generation < generations; ++generation) {
    std::vector<Individual> population;
    for (const Genome& genome : genomes) {
      const double g =
          1 + 9 * std::accumulate(genome.begin() + 1, genome.end(), 0.0) / (kGenes - 1);
      population.push_back({genome, problem(genome[0], g)});
    }
    spea2.select(std::move(population));
    genomes = spea2.breed(kPopulation);
  }
  return spea2.archive();
}

// The front is where g is 1.
std::vector<Individual> true_front(Problem problem) {
  std::vector<Individual> points(2001);
  for (std::size_t i = 0; i < points.size(); ++i) points[i].objectives = problem(i / 2000.0, 1);
  return pareto_front(points);
}

// The mean distance from each of `from` to the nearest of `to`.
double distance(const std::vector<Individual>& from, const std::vector<Individual>& to) {
  double sum = 0;
  for (const Individual& a : from) {
    double nearest = INFINITY;
    for (const Individual& b : to) {
      nearest = std::min(nearest, std::hypot(a.objectives[0] - b.objectives[0],
                                             a.objectives[1] - b.objectives[1]));
    }
    sum += nearest;
  }
  return sum / from.size();
}

// One way says that the points lie on the front, and the other that they cover all of it.
void expect_front(Problem problem) {
  const std::vector<Individual> found = evolve(problem, 1);
  const std::vector<Individual> front = true_front(problem);
  std::printf("to the front %.4f, from it %.4f\n", distance(found, front), distance(front, found));
  EXPECT_LT(distance(found, front), 0.005);
  EXPECT_LT(distance(front, found), 0.012);
  EXPECT_GT(distance(evolve(problem, 1, 1), front), 1);
}

TEST(Spea2, ReachesTheFrontOfZdt1) { expect_front(zdt1); }
TEST(Spea2, ReachesTheFivePiecesOfZdt3) { expect_front(zdt3); }

TEST(Spea2, RepeatsFromItsSeed) {
  EXPECT_EQ(evolve(zdt1, 7, 5).front().genome, evolve(zdt1, 7, 5).front().genome);
  EXPECT_NE(evolve(zdt1, 7, 5).front().genome, evolve(zdt1, 8, 5).front().genome);
}

}  // namespace
}  // namespace lanewise::optimize
