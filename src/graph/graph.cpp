#include "graph/graph.hpp"

#include "graph/depth_first.hpp"

namespace lanewise::graph {

std::vector<Node> reverse_postorder(const Graph& graph) {
  const DepthFirstTree tree = depth_first(graph);
  return {tree.postorder.rbegin(), tree.postorder.rend()};
}

Graph reversed(const Graph& graph) {
  Graph predecessors(graph.size());
  for (Node from = 0; from < graph.size(); ++from) {
    for (const Node to : graph[from]) predecessors[to].push_back(from);
  }
  return predecessors;
}

}  // namespace lanewise::graph
