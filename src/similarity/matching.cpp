#include "similarity/matching.hpp"

#include <algorithm>
#include <cmath>

#include "similarity/isorank.hpp"

namespace lanewise::similarity {
namespace {

using graph::Node;

// Any two smaller regions look alike.
constexpr std::uint32_t kMinInstructions = 4;
// Blocks that are less alike are no counterparts, wherever they stand.
constexpr double kMinBlockScore = 0.15;

// A region's features both as counts and as shares. Unrolling changes only the counts.
struct Candidate {
  Region region;
  Features counts;
  Features shares;
  double position = 0;  // of its first block in the kernel, from 0 to 1
};

std::uint32_t instructions_in(const Body& body, const Region& region) {
  std::uint32_t instructions = 0;
  for (const Node node : region.blocks) instructions += body.blocks[node].instructions;
  return instructions;
}

// Compilers put a test before a loop that may run no times. That is the loop over again.
bool only_guards_loop(const Body& body, const Region& region, const std::vector<Region>& regions) {
  constexpr double kLoopPart = 0.6;
  if (region.kind != Region::Kind::conditional) return false;
  return std::ranges::any_of(regions, [&](const Region& loop) {
    return loop.kind == Region::Kind::loop && std::ranges::includes(region.blocks, loop.blocks) &&
           instructions_in(body, loop) >= kLoopPart * instructions_in(body, region);
  });
}

std::vector<Candidate> candidates_of(const Body& body) {
  std::vector<Candidate> candidates;
  const std::vector<Region> regions = find_regions(body);
  for (const Region& region : regions) {
    if (instructions_in(body, region) < kMinInstructions || only_guards_loop(body, region, regions))
      continue;
    FeatureCounter counter;
    for (const Node node : region.blocks) counter.add(body.blocks[node].features);
    Features counts = counter.finish(FeatureCounter::Scale::root);
    if (counts.empty()) continue;
    const double position = static_cast<double>(region.blocks.front()) / body.blocks.size();
    candidates.push_back(
        {region, std::move(counts), counter.finish(FeatureCounter::Scale::share), position});
  }
  return candidates;
}

struct Pairing {
  const Candidate* first;
  const Candidate* second;
  double score;
};

std::vector<Pairing> score_pairs(const std::vector<Candidate>& firsts,
                                 const std::vector<Candidate>& seconds, double min_score) {
  std::vector<Pairing> pairs;
  for (const Candidate& first : firsts) {
    const FeatureProbe counts(first.counts);
    const FeatureProbe shares(first.shares);
    for (const Candidate& second : seconds) {
      if (first.region.kind != second.region.kind) continue;
      const double score =
          1 - (counts.pooled_distance(second.counts) + shares.pooled_distance(second.shares)) / 2;
      if (score >= min_score) pairs.push_back({&first, &second, score});
    }
  }
  // Among copies of one region, as unrolling makes them, each goes with the one in its own place.
  std::ranges::stable_sort(pairs, {}, [](const Pairing& pair) {
    return std::pair(-pair.score, std::abs(pair.first->position - pair.second->position));
  });
  return pairs;
}

// Whether each of two regions holds the other. One with the same blocks as the kernel is inside it.
std::pair<bool, bool> nesting(const Region& one, const Region& other) {
  if (one.blocks == other.blocks) return {one.kind < other.kind, other.kind < one.kind};
  return {std::ranges::includes(one.blocks, other.blocks),
          std::ranges::includes(other.blocks, one.blocks)};
}

std::vector<Pairing> choose_consistent(const std::vector<Pairing>& pairs) {
  std::vector<Pairing> chosen;
  for (const Pairing& pair : pairs) {
    const auto shares_region = [&](const Pairing& other) {
      return pair.first == other.first || pair.second == other.second;
    };
    const auto nests_alike = [&](const Pairing& other) {
      return nesting(pair.first->region, other.first->region) ==
             nesting(pair.second->region, other.second->region);
    };
    if (std::ranges::none_of(chosen, shares_region) && std::ranges::all_of(chosen, nests_alike)) {
      chosen.push_back(pair);
    }
  }
  return chosen;
}

graph::Graph subgraph(const Body& body, const std::vector<Node>& blocks) {
  graph::Graph edges(blocks.size());
  for (Node node = 0; node < blocks.size(); ++node) {
    for (const Node next : body.successors[blocks[node]]) {
      const auto found = std::ranges::lower_bound(blocks, next);
      if (found != blocks.end() && *found == next) edges[node].push_back(found - blocks.begin());
    }
  }
  return edges;
}

// Contents decide, and IsoRank tells apart blocks whose contents are alike.
std::vector<BlockPair> map_blocks(const Body& first, const std::vector<Node>& rows,
                                  const Body& second, const std::vector<Node>& columns) {
  PairScores likeness(rows.size(), columns.size());
  for (std::size_t row = 0; row < rows.size(); ++row) {
    const FeatureProbe probe(first.blocks[rows[row]].features);
    for (std::size_t column = 0; column < columns.size(); ++column) {
      const double score = 1 - probe.pooled_distance(second.blocks[columns[column]].features);
      likeness.at(row, column) = score < kMinBlockScore ? 0 : score;
    }
  }
  PairScores ranks = isorank(subgraph(first, rows), subgraph(second, columns), likeness);
  for (std::size_t index = 0; index < ranks.values.size(); ++index) {
    ranks.values[index] *= likeness.values[index] * likeness.values[index];
  }
  std::vector<BlockPair> pairs;
  for (const auto& [row, column] : best_pairs(ranks)) {
    pairs.push_back({rows[row], columns[column], likeness.at(row, column)});
  }
  return pairs;
}

MatchedRegion locate(const Body& body, const Region& region) {
  const auto executed = [](const Block& block) { return block.frequency * block.instructions; };
  double total = 0;
  for (const Block& block : body.blocks) total += executed(block);
  double own = 0;
  std::vector<SourceMap::Id> places;
  for (const Node node : region.blocks) {
    own += executed(body.blocks[node]);
    places.insert(places.end(), body.blocks[node].places.begin(), body.blocks[node].places.end());
  }
  return {region, body.sources.range(places), total > 0 ? own / total : 0};
}

}  // namespace

std::vector<RegionMatch> match_regions(const Body& first, const Body& second, double min_score) {
  const std::vector<Candidate> firsts = candidates_of(first);
  const std::vector<Candidate> seconds = candidates_of(second);
  std::vector<RegionMatch> matches;
  for (const Pairing& pair : choose_consistent(score_pairs(firsts, seconds, min_score))) {
    const Region& one = pair.first->region;
    const Region& other = pair.second->region;
    matches.push_back({locate(first, one), locate(second, other), pair.score,
                       map_blocks(first, one.blocks, second, other.blocks)});
  }
  std::ranges::stable_sort(matches, {}, [](const RegionMatch& match) {
    return std::pair(-match.first.share - match.second.share, match.first.region.kind);
  });
  return matches;
}

}  // namespace lanewise::similarity
