#include "analysis/flow_graph.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "graph/dominators.hpp"
#include "graph/reachable.hpp"
#include "ptx/control_flow.hpp"
#include "ptx/predicates.hpp"
#include "support/demangle.hpp"

namespace lanewise::analysis {
namespace {

using ptx::Opcode;

// On the pairs of a cycle and a place that it is left for. n nested cycles can have n^2.
constexpr std::size_t kExitLimit = 200'000;
constexpr std::size_t kExitsPerBlock = 8;

const ptx::Instruction* terminator(const ptx::Module& module, const ptx::Function& function,
                                   ptx::BlockId block) {
  const std::vector<ptx::Instruction>& instructions = function.blocks[block].instructions;
  if (instructions.empty()) return nullptr;
  return ptx::transfers_control(module, function, instructions.back()) ? &instructions.back()
                                                                       : nullptr;
}

// The graph before its nodes are sorted: the entry, the blocks, the exit, then the latches.
struct Draft {
  Draft(const ptx::Module& module, const ptx::Function& function)
      : exit(function.blocks.size() + 1), edges(exit + 1), exits_early(exit + 1), traps(exit + 1) {
    add_blocks(module, function);
    if (function.is_kernel) drop_returns(function);
    nest = graph::find_cycles(edges);
    add_latches();
    if (add_exits()) return;
    throw InputError(
        {module.units.at(function.unit), function.line},
        fmt::format("'{}' is too tangled to analyse: its branches leave loops in over {} ways",
                    demangle(function.name), exit_limit()),
        "nest fewer loops, or leave fewer of them with one branch");
  }

  void add_blocks(const ptx::Module& module, const ptx::Function& function) {
    const graph::Graph blocks = ptx::successors(module, function);
    edges[0] = {1};
    for (ptx::BlockId block = 0; block < blocks.size(); ++block) {
      for (const ptx::BlockId to : blocks[block]) edges[block + 1].push_back(to + 1);
      const ptx::Instruction* last = terminator(module, function, block);
      const bool falls_off = block + 1 == blocks.size() && (last == nullptr || last->guard);
      const bool ends_thread = last != nullptr && last->opcode == Opcode::exit;
      if (falls_off || (last != nullptr && last->opcode == Opcode::ret) ||
          (ends_thread && function.is_kernel)) {
        edges[block + 1].push_back(exit);
      }
      exits_early[block + 1] = ends_thread && last->guard;
      traps[block + 1] = edges[block + 1].empty();
    }
  }

  void drop_returns(const ptx::Function& function) {
    const auto does_nothing = [&](Node node) {
      const std::vector<ptx::Instruction>& code = function.blocks[node - 1].instructions;
      return code.empty() || (code.size() == 1 && !code[0].guard &&
                              (code[0].opcode == Opcode::bra || is_return(code[0])));
    };
    const std::set<Node> only_returns = graph::reachable(
        graph::reversed(edges), {exit},
        [&](Node node) { return node == exit || (node != 0 && does_nothing(node)); });
    for (Node node = 0; node < exit; ++node) {
      const bool dropped =
          std::erase_if(edges[node], [&](Node to) { return only_returns.contains(to); });
      exits_early[node] = dropped && !edges[node].empty();
    }
  }

  Node latch(CycleId cycle) const { return exit + 1 + cycle; }

  void add_latches() {
    for (Node from = 0; from < exit; ++from) {
      for (Node& to : edges[from]) {
        const CycleId cycle = nest.innermost[to];
        if (cycle != kNoCycle && nest.cycles[cycle].header == to && nest.contains(cycle, from)) {
          to = latch(cycle);
        }
      }
    }
    forward = edges;
    for (CycleId cycle = 0; cycle < nest.cycles.size(); ++cycle) {
      edges.push_back({nest.cycles[cycle].header});
      nest.innermost.push_back(cycle);
    }
    forward.resize(edges.size());
  }

  std::size_t exit_limit() const { return kExitLimit + kExitsPerBlock * (exit - 1); }

  // Returns false if they pass the limit.
  bool add_exits() {
    follows_cycle.resize(edges.size());
    const graph::Graph predecessors = graph::reversed(forward);
    for (Node to = 0; to < predecessors.size() && exit_count <= exit_limit(); ++to) {
      for (const Node from : predecessors[to]) add_exit(nest.innermost[from], to);
    }
    return exit_count <= exit_limit();
  }

  // Gives an edge to `to` to the latch of each cycle that is left on the way there.
  void add_exit(CycleId cycle, Node to) {
    for (; cycle != kNoCycle && !nest.contains(cycle, to); cycle = nest.cycles[cycle].parent) {
      std::vector<Node>& exits = forward[latch(cycle)];
      if (!exits.empty() && exits.back() == to) return;
      exits.push_back(to);
      ++exit_count;
      follows_cycle[to] = true;
    }
  }

  Node exit;
  std::size_t exit_count = 0;
  graph::Graph edges;
  graph::Graph forward;
  graph::CycleNest nest;
  std::vector<bool> exits_early;
  std::vector<bool> traps;
  std::vector<bool> follows_cycle;
};

void find_rejoins(FlowGraph& flow) {
  std::vector<Node> ends;
  for (Node node = 0; node < flow.nodes.size(); ++node) {
    if (flow.forward[node].empty()) ends.push_back(node);
  }
  const std::vector<Node> after = graph::immediate_post_dominators(flow.forward, ends);
  for (Node node = 0; node < after.size(); ++node) flow.nodes[node].rejoin = after[node];
}

void find_post_dominators(FlowGraph& flow, const std::vector<bool>& traps) {
  std::vector<Node> ends;
  for (Node node = flow.nodes.size(); node-- > 0;) {
    FlowNode& facts = flow.nodes[node];
    facts.can_finish =
        std::ranges::any_of(flow.forward[node], [&](Node to) { return flow.nodes[to].can_finish; });
    const CycleId cycle = flow.cycle_of(node);
    const bool may_be_last =
        cycle != kNoCycle ? flow.cycles[cycle].latch == node
                          : facts.exits_early || (flow.forward[node].empty() && !traps[node]);
    if (facts.can_finish || !may_be_last) continue;
    facts.can_finish = true;
    ends.push_back(node);
  }
  const std::vector<Node> after = graph::immediate_post_dominators(flow.forward, ends);
  for (Node node = 0; node < after.size(); ++node) flow.nodes[node].post_dominator = after[node];
}

void describe_cycles(FlowGraph& flow) {
  std::vector<Node> last_barrier(flow.nodes.size(), kNoNode);  // among a node's dominators
  for (Node node = 1; node < flow.nodes.size(); ++node) {
    const FlowNode& facts = flow.nodes[node];
    last_barrier[node] = facts.has_barrier ? node : last_barrier[flow.dominators.parent(node)];
    if (flow.cycle_of(node) != kNoCycle) flow.cycles[flow.cycle_of(node)].members.push_back(node);
  }
  for (CycleId id = 0; id < flow.cycles.size(); ++id) {
    FlowCycle& cycle = flow.cycles[id];
    const CycleId parent = flow.nest.cycles[id].parent;
    cycle.outermost = parent == kNoCycle ? id : flow.cycles[parent].outermost;
    if (parent != kNoCycle) {
      cycle.outermost_without_barrier = flow.cycles[parent].outermost_without_barrier;
    }
    const Node barrier = last_barrier[cycle.latch];
    const bool fenced = barrier != kNoNode && flow.nest.contains(id, barrier);
    if (!fenced && cycle.outermost_without_barrier == kNoCycle)
      cycle.outermost_without_barrier = id;
  }
}

}  // namespace

FlowGraph::FlowGraph(const ptx::Module& module, const ptx::Function& function) {
  const Draft draft(module, function);
  const std::vector<Node> order = graph::reverse_postorder(draft.forward);
  std::vector<Node> number(draft.edges.size(), kNoNode);
  for (Node node = 0; node < order.size(); ++node) number[order[node]] = node;
  const auto renumbered = [&](std::vector<Node> list) {
    for (Node& node : list) node = number[node];
    return list;
  };

  std::vector<bool> traps;
  for (const Node old : order) {
    FlowNode& node = nodes.emplace_back(FlowNode{.follows_cycle = draft.follows_cycle[old]});
    const bool is_block = old > 0 && old < draft.exit;
    if (is_block) {
      node.block = old - 1;
      node.exits_early = draft.exits_early[old];
      node.has_barrier = std::ranges::any_of(
          function.blocks[node.block].instructions,
          [](const ptx::Instruction& code) { return !code.guard && is_block_barrier(code); });
    }
    traps.push_back(is_block && draft.traps[old]);
    successors.push_back(renumbered(draft.edges[old]));
    forward.push_back(renumbered(draft.forward[old]));
    nest.innermost.push_back(draft.nest.innermost[old]);
  }
  node_of_block.assign(number.begin() + 1, number.begin() + draft.exit);
  exit = number[draft.exit];
  predecessors = graph::reversed(successors);
  nest.cycles = draft.nest.cycles;
  for (CycleId cycle = 0; cycle < nest.cycles.size(); ++cycle) {
    nest.cycles[cycle].header = number[nest.cycles[cycle].header];
    cycles.push_back({.latch = number[draft.latch(cycle)]});
  }
  dominators = graph::DominatorTree(forward);
  frontiers = graph::Frontiers(forward, dominators);
  find_rejoins(*this);
  find_post_dominators(*this, traps);
  describe_cycles(*this);
}

}  // namespace lanewise::analysis
