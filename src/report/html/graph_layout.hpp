// Places the nodes and edges of graphs with Graphviz's `dot`. It sees only numbers: a page draws
// the boxes and their words itself.
#pragma once

#include <span>
#include <vector>

#include "graph/graph.hpp"
#include "support/json.hpp"

namespace lanewise::report {

// For each graph its "size" and the "box" of a node as [width, height], the centres of its "nodes",
// and its "edges" as "from", "to" and the "points" of a Bézier spline. Lengths are in pixels, from
// the top left. Throws InputError if `dot` is missing or fails.
std::vector<Json> lay_out(std::span<const graph::Graph> graphs);

}  // namespace lanewise::report
