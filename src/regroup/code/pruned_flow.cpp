#include "regroup/code/pruned_flow.hpp"

#include <algorithm>
#include <utility>

#include "ptx/control_flow.hpp"
#include "regroup/code/builder.hpp"
#include "regroup/code/counted_loops.hpp"

namespace lanewise::regroup {

using ptx::BlockId;
using ptx::kNone;
using ptx::Opcode;

PrunedFlow::PrunedFlow(const ptx::Module& module, const ptx::Function& kernel,
                       const Dependences& dependences)
    : nodes_(kernel.blocks.size() + 1), entry_(kernel.blocks.size()) {
  nodes_[entry_].next = 0;
  const graph::Graph flow = ptx::successors(module, kernel);
  for (BlockId block = 0; block < entry_; ++block) {
    Node& node = nodes_[block];
    if (!flow[block].empty()) node.next = dependences.post_dominator(block);
    const std::vector<ptx::Instruction>& instructions = kernel.blocks[block].instructions;
    for (std::uint32_t i = 0; i < instructions.size(); ++i) {
      if (!dependences.is_needed(block, i)) continue;
      const ptx::Instruction& code = instructions[i];
      if (code.opcode != Opcode::bra && code.opcode != Opcode::brx) {
        node.code.push_back(code);
        continue;
      }
      node.branch = code;
      node.targets = code.opcode == Opcode::bra ? std::vector{code.operands[0].id}
                                                : kernel.branch_targets[code.operands[1].id].blocks;
      node.next = code.guard ? block + 1 : kNone;
    }
  }
}

// Node 0 of the graph is the entry, and node i + 1 is nodes_[i].
graph::Graph PrunedFlow::edges() const {
  graph::Graph graph{{entry_ + 1}};
  for (const Node& node : nodes_) {
    std::vector<graph::Node>& out = graph.emplace_back();
    for (const BlockId to : node.targets) out.push_back(to + 1);
    if (node.next != kNone) out.push_back(node.next + 1);
  }
  return graph;
}

// The nodes that can run, each before its successors, and followed by its `next` where that can be.
std::vector<BlockId> PrunedFlow::layout() const {
  std::vector<BlockId> order = graph::reverse_postorder(edges());
  order.erase(order.begin());
  for (BlockId& id : order) --id;
  return order;
}

// A node without a branch leads to its post-dominator, so there is no cycle of empty nodes.
void PrunedFlow::bypass_empty_nodes() {
  const auto is_empty = [&](BlockId id) {
    return id != kNone && nodes_[id].code.empty() && !nodes_[id].branch;
  };
  const auto bypass = [&](BlockId& to) {
    BlockId end = to;
    while (is_empty(end)) end = nodes_[end].next;
    for (BlockId at = std::exchange(to, end); at != end;) at = std::exchange(nodes_[at].next, end);
  };
  for (Node& node : nodes_) {
    bypass(node.next);
    std::ranges::for_each(node.targets, bypass);
  }
}

void PrunedFlow::join_straight_lines() {
  const std::vector<BlockId> order = layout();
  std::vector<unsigned> ways_in(nodes_.size());
  for (const BlockId id : order) {
    for (const BlockId to : nodes_[id].targets) ++ways_in[to];
    if (nodes_[id].next != kNone) ++ways_in[nodes_[id].next];
  }
  for (const BlockId id : order) {
    Node& node = nodes_[id];
    while (!node.branch && node.next != kNone && ways_in[node.next] == 1) {
      Node rest = std::exchange(nodes_[node.next], {});
      rest.code.insert(rest.code.begin(), node.code.begin(), node.code.end());
      node = std::move(rest);
    }
  }
}

void PrunedFlow::shorten_counted_loops(ptx::Function& kernel) {
  for (const BlockId id : layout()) {
    Node& node = nodes_[id];
    if (!node.branch || node.branch->opcode != Opcode::bra) continue;
    const bool branches_back = node.targets[0] == id;
    if (branches_back == (node.next == id)) continue;
    const ptx::Guard guard = node.branch->guard;
    auto skip =
        skip_iterations(kernel, node.code, {guard.predicate, guard.negated == branches_back});
    if (!skip) continue;
    node.skips_iterations = true;
    (branches_back ? node.targets[0] : node.next) = nodes_.size();
    nodes_.push_back({.code = std::move(*skip), .next = id});
  }
}

void PrunedFlow::write_back(ptx::Function& kernel) && {
  bypass_empty_nodes();
  join_straight_lines();
  shorten_counted_loops(kernel);

  const std::vector<BlockId> order = layout();
  const auto needs_jump = [&](std::size_t i) {
    const BlockId next = nodes_[order[i]].next;
    return next != kNone && (i + 1 == order.size() || order[i + 1] != next);
  };
  std::vector<BlockId> places(nodes_.size());
  for (std::size_t i = 0, place = 0; i < order.size(); ++i) {
    places[order[i]] = place;
    place += 1 + needs_jump(i);
  }
  kernel.blocks.clear();
  kernel.branch_targets.clear();
  for (std::size_t i = 0; i < order.size(); ++i) {
    Node& node = nodes_[order[i]];
    for (BlockId& to : node.targets) to = places[to];
    if (node.branch && node.branch->opcode == Opcode::bra) {
      node.branch->operands[0].id = node.targets[0];
    } else if (node.branch) {
      node.branch->operands[1].id = kernel.branch_targets.size();
      kernel.branch_targets.push_back({"$L__targets", node.targets});
    }
    if (node.branch) node.code.push_back(*node.branch);
    std::ranges::for_each(node.code, forget_uniformity);
    kernel.blocks.push_back({.instructions = std::move(node.code)});
    if (node.skips_iterations) kernel.blocks.back().pragmas = {"nounroll"};
    if (needs_jump(i)) kernel.blocks.push_back({.instructions = {jump(places[node.next])}});
  }
}

}  // namespace lanewise::regroup
