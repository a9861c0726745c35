#include "graph/liveness.hpp"

#include <algorithm>

namespace lanewise::graph {

// Each variable is followed backwards from the nodes that read it first to those that write it.
void for_each_live_in(const Graph& predecessors, const Mentions& mentions,
                      FunctionRef<void(std::uint32_t variable, Node node)> visit) {
  std::vector<Mention> sorted(mentions.all().begin(), mentions.all().end());
  std::ranges::stable_sort(sorted, {}, &Mention::variable);
  std::vector<std::uint32_t> stops(predecessors.size(), kNoNode);  // the variable being followed
  std::vector<Node> pending;
  for (auto next = sorted.begin(); next != sorted.end();) {
    const std::uint32_t variable = next->variable;
    for (; next != sorted.end() && next->variable == variable; ++next) {
      stops[next->node] = variable;
      if (next->reads_first) pending.push_back(next->node);
    }
    while (!pending.empty()) {
      const Node node = pending.back();
      pending.pop_back();
      visit(variable, node);
      for (const Node before : predecessors[node]) {
        if (stops[before] == variable) continue;
        stops[before] = variable;
        pending.push_back(before);
      }
    }
  }
}

}  // namespace lanewise::graph
