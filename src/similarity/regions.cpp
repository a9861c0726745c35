#include "similarity/regions.hpp"

#include <algorithm>

#include "graph/cycles.hpp"
#include "graph/dominators.hpp"

namespace lanewise::similarity {
namespace {

using graph::kNoNode;
using graph::Node;

// The blocks that `from` reaches without passing `boundary` or the stop block, in ascending order.
std::vector<Node> reach(const graph::Graph& edges, const std::vector<Node>& from, Node boundary) {
  std::vector<bool> seen(edges.size());
  seen.back() = true;
  seen[boundary] = true;
  std::vector<Node> found;
  const auto visit = [&](Node node) {
    if (!seen[node]) found.push_back(node);
    seen[node] = true;
  };
  std::ranges::for_each(from, visit);
  // NOLINTNEXTLINE(modernize-loop-convert): the list grows
  for (std::size_t next = 0; next < found.size(); ++next)
    std::ranges::for_each(edges[found[next]], visit);
  std::ranges::sort(found);
  return found;
}

void add_loops(const graph::Graph& edges, std::vector<Region>& regions) {
  const graph::CycleNest nest = graph::find_cycles(edges);
  std::vector<Region> loops(nest.cycles.size(), {Region::Kind::loop});
  for (Node node = 0; node < edges.size(); ++node) {
    std::uint32_t levels = 0;
    for (auto id = nest.innermost[node]; id != graph::kNoCycle; id = nest.cycles[id].parent) {
      loops[id].blocks.push_back(node);
      loops[id].loop_depth = std::max(loops[id].loop_depth, ++levels);
    }
  }
  regions.insert(regions.end(), loops.begin(), loops.end());
}

void add_conditionals(const graph::Graph& edges, std::vector<Region>& regions) {
  const Node stop = edges.size() - 1;
  const std::vector<Node> meeting_points = graph::immediate_post_dominators(edges, {&stop, 1});
  const graph::Graph predecessors = graph::reversed(edges);
  // The later tests of `a && b` meet where the first does, and make no regions of their own.
  std::vector<Node> enclosing_meeting_point(edges.size(), kNoNode);
  for (const Node branch : graph::reverse_postorder(edges)) {
    const Node meeting_point = meeting_points[branch];
    if (branch == 0 || edges[branch].size() < 2 || meeting_point == kNoNode ||
        meeting_point == enclosing_meeting_point[branch]) {
      continue;
    }
    std::vector<Node> blocks = reach(edges, edges[branch], meeting_point);
    const auto is_inside = [&](Node node) { return std::ranges::binary_search(blocks, node); };
    const auto entered_from_within = [&](Node node) {
      return std::ranges::all_of(predecessors[node],
                                 [&](Node from) { return from == branch || is_inside(from); });
    };
    if (is_inside(branch) || !std::ranges::all_of(blocks, entered_from_within)) continue;
    for (const Node node : blocks) enclosing_meeting_point[node] = meeting_point;
    const auto is_known = [&](const Region& region) { return region.blocks == blocks; };
    if (std::ranges::none_of(regions, is_known)) {
      regions.push_back({Region::Kind::conditional, std::move(blocks)});
    }
  }
}

}  // namespace

std::string_view name_of(Region::Kind kind) {
  constexpr std::array<std::string_view, 4> kNames{"kernel", "function", "loop", "conditional"};
  return kNames.at(static_cast<std::size_t>(kind));
}

std::vector<Region> find_regions(const Body& body) {
  const graph::Graph& edges = body.successors;
  std::vector<Region> regions{{Region::Kind::kernel, reach(edges, edges[0], 0)}};
  for (const Node entry : std::span(edges[0]).subspan(1)) {
    regions.push_back({Region::Kind::function, reach(edges, {entry}, 0)});
  }
  add_loops(edges, regions);
  add_conditionals(edges, regions);
  return regions;
}

}  // namespace lanewise::similarity
