#include "optimize/fuse/regions.hpp"

#include <map>

namespace lanewise::optimize {
namespace {

// Both ways round at each branch may fit for a while, so the search is cut off.
constexpr unsigned kMaxChoices = 256;

// The edge that going to a block is, unless the block is in the region.
std::optional<Edge> way_out(const Region& region, BlockId id) {
  if (id == region.stop) return Edge{};
  if (!region.arm->holds(id)) return Edge{Edge::Kind::exit, id};
  return std::nullopt;
}

using Pair = std::array<BlockId, 2>;

struct Search {
  struct Goal {
    Pair blocks;
    std::uint32_t from = kNone;  // the couple whose edge this is
    std::uint32_t slot = 0;
  };

  std::vector<Couple> couples;
  std::map<Pair, std::uint32_t> known;
  std::array<std::map<BlockId, std::uint32_t>, 2> taken;
  std::vector<Goal> goals;
};

class Coupler {
 public:
  Coupler(const std::array<Region, 2>& regions, const Likeness& likeness)
      : regions_(regions), likeness_(likeness) {
    for (const int side : {0, 1}) {
      for (const Couple& couple : list_region(regions[side], side)) {
        for (const BlockId next : block(side, couple.blocks[side]).next) ++entries_[side][next];
      }
      ++entries_[side][regions[side].first];
    }
  }

  std::optional<std::vector<Couple>> solve(Search search) {
    while (!search.goals.empty()) {
      const Search::Goal goal = search.goals.back();
      search.goals.pop_back();
      const auto [a, b] = goal.blocks;
      const std::array out{way_out(regions_[0], a), way_out(regions_[1], b)};
      const auto known = search.known.find(goal.blocks);
      const bool is_new = !(out[0] && out[0] == out[1]) && known == search.known.end();
      const auto index = static_cast<std::uint32_t>(search.couples.size());
      if (goal.from != kNone) {
        search.couples[goal.from].next[goal.slot] = is_new ? Edge{Edge::Kind::node, index}
                                                    : known != search.known.end()
                                                        ? Edge{Edge::Kind::node, known->second}
                                                        : *out[0];
      }
      if (!is_new) continue;

      const Pair chosen = choose(search, goal.blocks, {!out[0], !out[1]});
      if (chosen == Pair{kNone, kNone}) return std::nullopt;
      search.known[goal.blocks] = index;
      search.couples.push_back({chosen, false, {Edge{}}});
      Pair following = goal.blocks;
      bool branches = false;
      for (const int side : {0, 1}) {
        if (chosen[side] == kNone) continue;
        search.taken[side][chosen[side]] = index;
        following[side] = block(side, chosen[side]).next[0];
        branches |= block(side, chosen[side]).end == Block::End::branch;
      }
      if (branches) return try_both_ways(search, index);
      search.goals.push_back({following, index, 0});
    }
    return std::move(search.couples);
  }

 private:
  const Block& block(int side, BlockId id) const { return regions_[side].arm->blocks.at(id); }

  // Both blocks if they end alike and are entered alike, or else one that only jumps.
  Pair choose(const Search& search, Pair blocks, std::array<bool, 2> inside) {
    std::array<bool, 2> free{};
    std::array<bool, 2> jumps{};
    std::array<bool, 2> joins{};
    for (const int side : {0, 1}) {
      free[side] = inside[side] && !search.taken[side].contains(blocks[side]);
      jumps[side] = free[side] && block(side, blocks[side]).end == Block::End::jump;
      joins[side] = entries_[side][blocks[side]] > 1;
    }
    if (free[0] && free[1] && jumps[0] == jumps[1] && joins[0] == joins[1]) return blocks;
    if (jumps[0] && !(jumps[1] && joins[0])) return {blocks[0], kNone};
    return {kNone, jumps[1] ? blocks[1] : kNone};
  }

  std::optional<std::vector<Couple>> try_both_ways(const Search& search, std::uint32_t index) {
    const Pair blocks = search.couples[index].blocks;
    const std::vector<BlockId>& a = block(0, blocks[0]).next;
    const std::vector<BlockId>& b = block(1, blocks[1]).next;
    const bool crossed_first = likeness_(a[0], b[1]) + likeness_(a[1], b[0]) >
                               likeness_(a[0], b[0]) + likeness_(a[1], b[1]);
    for (const bool crossed : {crossed_first, !crossed_first}) {
      if (++choices_ > kMaxChoices) break;
      Search attempt = search;
      attempt.couples[index].crossed = crossed;
      attempt.couples[index].next.resize(2);
      for (const std::uint32_t slot : {0U, 1U})
        attempt.goals.push_back({{a[slot], b[crossed ? 1 - slot : slot]}, index, slot});
      if (auto couples = solve(std::move(attempt))) return couples;
    }
    return std::nullopt;
  }

  const std::array<Region, 2>& regions_;
  const Likeness& likeness_;
  std::array<std::map<BlockId, unsigned>, 2> entries_;
  unsigned choices_ = 0;
};

}  // namespace

std::vector<Couple> list_region(const Region& region, int side) {
  std::vector<Couple> couples;
  std::map<BlockId, std::uint32_t> numbers;
  const auto edge_to = [&](BlockId id) {
    if (const std::optional<Edge> out = way_out(region, id)) return *out;
    const auto [entry, is_new] = numbers.try_emplace(id, couples.size());
    if (is_new) couples.emplace_back().blocks[side] = id;
    return Edge{Edge::Kind::node, entry->second};
  };
  edge_to(region.first);
  for (std::size_t done = 0; done < couples.size();) {  // following edges adds couples
    std::vector<Edge> next;
    for (const BlockId id : region.arm->blocks.at(couples[done].blocks[side]).next)
      next.push_back(edge_to(id));
    couples[done++].next = std::move(next);
  }
  return couples;
}

std::optional<std::vector<Couple>> couple_regions(const std::array<Region, 2>& regions,
                                                  const Likeness& likeness) {
  return Coupler(regions, likeness).solve({.goals = {{{regions[0].first, regions[1].first}}}});
}

}  // namespace lanewise::optimize
