// Cytron's construction on the acyclic graph, with a phi at the header of each cycle that writes a
// cell. Phis are only placed below the common dominator of a cell's reads and writes: one above it
// would be dead, or partly undefined.
#include "analysis/ssa.hpp"

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include "analysis/synchronization.hpp"

namespace lanewise::analysis {
namespace {

class PhiPlacement {
 public:
  explicit PhiPlacement(const Ssa& ssa)
      : flow_(ssa.flow), tops_(ssa.storage.size()), phis_(ssa.flow.nodes.size()) {
    for (const Port& port : ssa.parameters) note(port.cell, 0, true);
    std::vector<Cell> cells;
    for (Node node = 0; node < flow_.nodes.size(); ++node) {
      if (flow_.nodes[node].block == ptx::kNone) continue;
      for (const auto& instruction : ssa.function.blocks[flow_.nodes[node].block].instructions) {
        ssa.storage.reads(instruction, cells);
        const std::size_t reads = cells.size();
        ssa.storage.writes(instruction, cells);
        for (std::size_t i = 0; i < cells.size(); ++i) note(cells[i], node, i >= reads);
        cells.clear();
      }
    }
    if (flow_.exit != kNoNode) {
      for (const Port& port : ssa.results) note(port.cell, flow_.exit, false);
    }
  }

  // The cells that need a phi, for each node.
  std::vector<std::vector<Cell>> place() && {
    for (const auto& [cell, node] : in_cycles_) cover_side_entries(cell, node);
    std::ranges::sort(writes_);
    for (const auto& [cell, node] : writes_) {
      if (node != tops_[cell]) spread(cell, node);
    }
    return std::move(phis_);
  }

 private:
  void cover(Cell cell, Node node) {
    std::optional<Node>& top = tops_[cell];
    if (!top) top = node;
    while (!flow_.dominates(*top, node)) top = flow_.nodes[*top].dominator;
  }

  void note(Cell cell, Node node, bool writes) {
    cover(cell, node);
    if (writes) writes_.emplace_back(cell, node);
    if (!is_reducible_ && flow_.cycle_of(node) != kNoCycle) in_cycles_.emplace_back(cell, node);
  }

  // The acyclic graph does not show that the header is also reached from the cycle's other entries.
  void cover_side_entries(Cell cell, Node node) {
    CycleId id = flow_.cycle_of(node);
    for (; id != kNoCycle && !flow_.nest.contains(id, *tops_[cell]);
         id = flow_.nest.cycles[id].parent) {
      if (!flow_.nest.cycles[id].reducible) cover(cell, flow_.cycles[id].latch);
    }
  }

  void spread(Cell cell, Node from) {
    const Node top = *tops_[cell];
    const auto add_phi = [&](Node node) {
      if (node == top || !flow_.dominates(top, node)) return;
      if (!phis_[node].empty() && phis_[node].back() == cell) return;
      phis_[node].push_back(cell);
      pending_.push_back(node);
    };
    for (pending_ = {from}; !pending_.empty();) {
      const Node node = pending_.back();
      pending_.pop_back();
      std::ranges::for_each(flow_.frontiers[node], add_phi);
      if (flow_.cycle_of(node) == kNoCycle) continue;
      const graph::Cycle& cycle = flow_.nest.cycles[flow_.cycle_of(node)];
      add_phi(cycle.header);
      if (node == cycle.header && cycle.parent != kNoCycle) {
        add_phi(flow_.nest.cycles[cycle.parent].header);
      }
    }
  }

  const FlowGraph& flow_;
  bool is_reducible_ = std::ranges::all_of(flow_.nest.cycles, &graph::Cycle::reducible);
  std::vector<std::optional<Node>> tops_;  // the common dominator of each cell's mentions
  std::vector<std::pair<Cell, Node>> writes_;
  std::vector<std::pair<Cell, Node>> in_cycles_;
  std::vector<std::vector<Cell>> phis_;
  std::vector<Node> pending_;
};

}  // namespace

Ssa::Ssa(const ptx::Module& module, const ptx::Function& function)
    : function(function),
      flow(module, function),
      storage(function),
      parameters(storage.ports(function.parameters)),
      results(storage.ports(function.results)),
      instruction_steps_(function.blocks.size()) {
  const std::vector<std::vector<Cell>> phis = PhiPlacement(*this).place();
  const Cell no_cell[] = {ptx::kNone};
  for (Node node = 0; node < flow.nodes.size(); ++node) {
    first_step_.push_back(steps.size());
    if (node == 0) add_step({}, {}, no_cell);
    for (std::uint32_t i = 0; node == 0 && i < parameters.size(); ++i) {
      add_step({.kind = StepKind::parameter, .index = i}, {}, {&parameters[i].cell, 1});
    }
    for (const Cell& cell : phis[node]) {
      const std::vector<Cell> reads(flow.predecessors[node].size(), cell);
      add_step({.kind = StepKind::phi, .node = node}, reads, {&cell, 1});
    }
    if (flow.nodes[node].block != ptx::kNone) add_instructions(node);
    for (std::uint32_t i = 0; node == flow.exit && i < results.size(); ++i) {
      add_step({.kind = StepKind::result, .node = node, .index = i}, {&results[i].cell, 1},
               no_cell);
    }
  }
  first_step_.push_back(steps.size());
  rename();
  index_users();
}

void Ssa::add_step(Step step, std::span<const Cell> reads, std::span<const Cell> writes) {
  step.uses_begin = uses.size();
  for (const Cell cell : reads) uses.push_back({.cell = cell});
  step.uses_end = uses.size();
  step.definitions_begin = definitions.size();
  for (const Cell cell : writes) definitions.push_back({cell, StepId(steps.size())});
  step.definitions_end = definitions.size();
  steps.push_back(step);
}

void Ssa::add_instructions(Node node) {
  const ptx::BlockId block = flow.nodes[node].block;
  Step step{.node = node};
  std::vector<Cell> reads;
  std::vector<Cell> writes;
  for (const ptx::Instruction& instruction : function.blocks[block].instructions) {
    reads.clear();
    writes.clear();
    storage.reads(instruction, reads);
    storage.writes(instruction, writes);
    const std::size_t merges = instruction.guard ? writes.size() : 0;
    if (is_conditional_branch(instruction)) writes.push_back(ptx::kNone);
    instruction_steps_[block].push_back(steps.size());
    step.kind = StepKind::instruction;
    add_step(step, reads, writes);

    // The new value is known before renaming, which finds the guard and the old value.
    const DefinitionId first = steps.back().definitions_begin;
    step.kind = StepKind::merge;
    for (std::size_t i = 0; i < merges; ++i) {
      add_step(step, std::array{reads[0], writes[i], writes[i]}, {&writes[i], 1});
      uses[steps.back().uses_begin + 1].definition = first + i;
    }
    step.after_barrier |= !instruction.guard && is_block_barrier(instruction);
    ++step.index;
  }
}

void Ssa::rename() {
  std::vector<Node> preorder(flow.nodes.size());
  std::vector<std::vector<std::pair<Node, std::uint32_t>>> edges(flow.nodes.size());
  for (Node node = 0; node < flow.nodes.size(); ++node) {
    preorder[flow.nodes[node].subtree_begin] = node;
    for (std::uint32_t i = 0; i < flow.predecessors[node].size(); ++i) {
      edges[flow.predecessors[node][i]].emplace_back(node, i);
    }
  }

  std::vector<DefinitionId> current(storage.size(), kUndefined);
  std::vector<std::pair<DefinitionId, DefinitionId>> hidden;  // a definition, and what it replaced
  for (const Node node : preorder) {
    for (; !hidden.empty(); hidden.pop_back()) {
      const auto [newer, older] = hidden.back();
      if (flow.dominates(step_of(newer).node, node)) break;
      current[definitions[newer].cell] = older;
    }
    DefinitionId guard = kUndefined;
    for (const StepId id : steps_in(node)) {
      const Step& step = steps[id];
      if (step.kind == StepKind::merge) {
        uses[step.uses_begin].definition = guard;
        uses[step.uses_end - 1].definition = current[uses[step.uses_end - 1].cell];
      } else if (step.kind != StepKind::phi) {
        for (auto i = step.uses_begin; i < step.uses_end; ++i) {
          uses[i].definition = current[uses[i].cell];
        }
      }
      if (step.kind == StepKind::instruction && instruction_of(step).guard) {
        guard = uses[step.uses_begin].definition;
        continue;  // its merges do the writing
      }
      for (DefinitionId made = step.definitions_begin; made < step.definitions_end; ++made) {
        const Cell cell = definitions[made].cell;
        if (cell != ptx::kNone) hidden.emplace_back(made, std::exchange(current[cell], made));
      }
    }
    for (const auto& [to, position] : edges[node]) {
      for (const StepId id : steps_in(to)) {
        if (steps[id].kind != StepKind::phi) break;
        Use& use = uses[steps[id].uses_begin + position];
        use.definition = current[use.cell];
      }
    }
  }
}

void Ssa::index_users() {
  users_begin_.resize(definitions.size() + 1);
  for (const Use& use : uses) ++users_begin_[use.definition];
  std::partial_sum(users_begin_.begin(), users_begin_.end(), users_begin_.begin());
  users_.resize(uses.size());
  escapes.resize(flow.cycles.size());
  const auto widen = [](Escapes& range, CycleId least, CycleId greatest) {
    range.least_cycle = std::min(range.least_cycle, least);
    range.greatest_cycle = std::max(range.greatest_cycle, greatest);
  };
  for (StepId id = 0; id < steps.size(); ++id) {
    for (const Use& use : uses_of(steps[id])) {
      users_[--users_begin_[use.definition]] = id;
      const CycleId cycle = flow.cycle_of(step_of(use.definition).node);
      if (cycle != kNoCycle && !flow.nest.contains(cycle, steps[id].node)) {
        escapes[cycle].users.push_back(id);
        widen(escapes[cycle], flow.cycle_of(steps[id].node), flow.cycle_of(steps[id].node));
      }
    }
  }
  for (CycleId cycle = escapes.size(); cycle-- > 0;) {
    const CycleId parent = flow.nest.cycles[cycle].parent;
    if (parent == kNoCycle) continue;
    widen(escapes[parent], escapes[cycle].least_cycle, escapes[cycle].greatest_cycle);
  }
}

StepId Ssa::step_at(ptx::BlockId block, std::uint32_t instruction) const {
  return instruction < instruction_steps_[block].size() ? instruction_steps_[block][instruction]
                                                        : ptx::kNone;
}

DefinitionId Ssa::read_by(const Step& step, Cell cell) const {
  for (const Use& use : uses_of(step)) {
    if (use.cell == cell) return use.definition;
  }
  return ptx::kNone;
}

DefinitionId Ssa::written_by(const Step& step, Cell cell) const {
  for (DefinitionId made = step.definitions_end; made-- > step.definitions_begin;) {
    if (definitions[made].cell == cell) return made;
  }
  return ptx::kNone;
}

}  // namespace lanewise::analysis
