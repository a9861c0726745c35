// What is known of a Flow's edges until it is edited.
#pragma once

#include "graph/cycles.hpp"
#include "graph/dominator_tree.hpp"
#include "transform/flow.hpp"

namespace lanewise::transform {

struct Structure {
  explicit Structure(const Flow& flow)
      : successors(flow.graph()),
        predecessors(graph::reversed(successors)),
        order(graph::reverse_postorder(successors)),
        rank(successors.size(), ptx::kNone),
        dominators(successors),
        nest(graph::find_cycles(successors)) {
    for (std::uint32_t at = 0; at < order.size(); ++at) rank[order[at]] = at;
  }

  // Whether only the edge from `head` leads to `entry`, but for loops that start there.
  bool is_arm(ptx::BlockId head, ptx::BlockId entry) const {
    return dominators.parent(entry) == head && successors[head].size() > 1 &&
           std::ranges::all_of(predecessors[entry], [&](ptx::BlockId from) {
             return from == head || dominators.dominates(entry, from);
           });
  }

  graph::Graph successors;
  graph::Graph predecessors;
  std::vector<ptx::BlockId> order;  // reverse postorder
  std::vector<std::uint32_t> rank;  // in `order`; kNone for a block that is not reached
  graph::DominatorTree dominators;
  graph::CycleNest nest;
};

}  // namespace lanewise::transform
