// Decides what a fused branch looks like: one graph that serves the threads of both arms.
//
// An arm is a sequence of items and *regions*, the branches and loops between the blocks of its
// spine. The two sequences are aligned. Regions of like shape pair their blocks, whose items are
// aligned in turn, as in DARM (Saumya et al., CGO 2022). An arm without regions may instead move
// into a block of one of the other's, which is what an else-if with no else needs.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "optimize/fuse/items.hpp"

namespace lanewise::optimize {

// Two items that are merged, or one that only its own arm's threads need.
struct Row {
  std::array<const Item*, 2> items{};
  std::array<std::uint8_t, 2> forms{};

  bool is_pair() const { return items[0] != nullptr && items[1] != nullptr; }
};

struct Edge {
  enum class Kind : std::uint8_t { node, exit, onward };  // onward: to what follows its region

  Kind kind = Kind::onward;
  std::uint32_t to = 0;  // a node, or a block outside the arms

  bool operator==(const Edge&) const = default;
};

struct Node {
  std::vector<Row> rows;
  std::array<bool, 2> reached{true, true};  // by the threads of each arm
  std::vector<Edge> next;
  // With two edges: when each arm's threads take the first. A predicate or a constant.
  std::array<std::optional<ptx::Operand>, 2> conditions;
  std::array<const Block*, 2> sources{};  // for their lines and pragmas
  int depth = 0;                          // of loops
  std::uint32_t preheader = 0;            // the node before its region
};

struct Plan {
  std::vector<Node> nodes;  // the first is the entry; none has an onward edge
  double gain = 0;          // as the alignment estimates it
};

// The plan points into the arms and the items. `select` is the price of one.
Plan make_plan(const Arms& arms, const std::array<ItemsByBlock, 2>& items, double select);

}  // namespace lanewise::optimize
