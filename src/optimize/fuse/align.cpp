#include "optimize/fuse/align.hpp"

#include <algorithm>
#include <cstdint>
#include <limits>

namespace lanewise::optimize {
namespace {

constexpr double kImpossible = -std::numeric_limits<double>::infinity();
constexpr std::uint32_t kNoPair = ~std::uint32_t{0};

// A score, and the last pair of the alignment that has it.
struct Path {
  double score = kImpossible;
  std::uint32_t last = kNoPair;
};

struct Link {
  std::uint32_t first = 0;
  std::uint32_t second = 0;
  std::uint32_t previous = kNoPair;
};

Path better(Path a, Path b) { return b.score > a.score ? b : a; }

}  // namespace

// Column j + 1 of a row is about element j. `paired` holds the best alignments that end with the
// cell's own pair, and `best` those that end anywhere up to it.
Alignment align(std::size_t first_size, std::size_t second_size, const PairScore& score, double gap,
                std::size_t cells) {
  if (first_size == 0 || second_size == 0) return {};
  const std::size_t width = std::min(second_size, std::max<std::size_t>(cells / first_size, 1));
  std::vector<Path> paired(second_size + 1);
  std::vector<Path> best(second_size + 1);
  std::vector<Link> links;
  Path winner{0};
  std::size_t filled = 0;
  for (std::size_t i = 0; i < first_size; ++i) {
    const std::size_t centre = (2 * i + 1) * second_size / (2 * first_size);
    const std::size_t begin = std::min(centre - std::min(centre, width / 2), second_size - width);
    const std::size_t end = begin + width;
    for (; filled < end; ++filled) best[filled + 1] = best[filled];

    // From the right, so that the row above is still there.
    for (std::size_t j = end; j-- > begin;) {
      paired[j + 1] = {};
      const std::optional<double> earned = score(i, j);
      if (!earned) continue;
      const Path from = better(better(paired[j], {best[j].score - gap, best[j].last}), {0});
      paired[j + 1] = {from.score + *earned, static_cast<std::uint32_t>(links.size())};
      links.push_back({static_cast<std::uint32_t>(i), static_cast<std::uint32_t>(j), from.last});
    }
    paired[begin] = {};
    for (std::size_t j = begin; j < end; ++j)
      best[j + 1] = better(better(best[j + 1], best[j]), paired[j + 1]);
    winner = better(winner, best[end]);
  }

  Alignment alignment{winner.score};
  for (std::uint32_t at = winner.last; at != kNoPair; at = links[at].previous)
    alignment.pairs.emplace_back(links[at].first, links[at].second);
  std::ranges::reverse(alignment.pairs);
  return alignment;
}

}  // namespace lanewise::optimize
