#include "analysis/ssa.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <optional>

#include "graph/ssa.hpp"
#include "ptx/predicates.hpp"
#include "support/demangle.hpp"

namespace lanewise::analysis {
namespace {

graph::Mentions find_mentions(const Ssa& ssa) {
  graph::Mentions mentions(ssa.storage.size());
  for (const Port& port : ssa.parameters) mentions.write(port.cell, 0);
  std::vector<Cell> cells;
  for (Node node = 0; node < ssa.flow.nodes.size(); ++node) {
    if (node == ssa.flow.exit) {
      for (const Port& port : ssa.results) mentions.read(port.cell, node);
    }
    if (ssa.flow.nodes[node].block == ptx::kNone) continue;
    for (const auto& instruction : ssa.function.blocks[ssa.flow.nodes[node].block].instructions) {
      cells.clear();
      ssa.storage.reads(instruction, cells);
      const std::size_t reads = cells.size();
      ssa.storage.writes(instruction, cells);
      for (std::size_t i = 0; i < cells.size(); ++i) {
        if (i < reads || instruction.guard) mentions.read(cells[i], node);
        if (i >= reads) mentions.write(cells[i], node);
      }
    }
  }
  return mentions;
}

graph::SsaForm find_phis(const ptx::Module& module, const Ssa& ssa,
                         const graph::Mentions& mentions) {
  std::optional<graph::SsaForm> form =
      graph::build_ssa(ssa.flow.successors, mentions, graph::PartlyWritten::unwritten);
  if (form) return std::move(*form);
  throw InputError({module.units.at(ssa.function.unit), ssa.function.line},
                   fmt::format("'{}' is too tangled to analyse: its registers' values join in "
                               "over {} places",
                               demangle(ssa.function.name), graph::kSsaWorkLimit),
                   "split it into functions, or write fewer registers inside deeply nested code");
}

}  // namespace

Ssa::Ssa(const ptx::Module& module, const ptx::Function& function)
    : function(function),
      flow(module, function),
      storage(function),
      parameters(storage.ports(function.parameters)),
      results(storage.ports(function.results)),
      instruction_steps_(function.blocks.size()) {
  const graph::Mentions found = find_mentions(*this);
  const std::span<const graph::Mention> mentions = found.all();
  const graph::SsaForm form = find_phis(module, *this, found);
  graph::Graph phis_at(flow.nodes.size());
  for (std::uint32_t i = 0; i < form.phis.size(); ++i) phis_at[form.phis[i].node].push_back(i);

  std::vector<DefinitionId> sources(mentions.size() + form.phis.size());
  const auto definition_of = [&](graph::Source source) {
    return source == graph::kUnwritten ? kUndefined : sources[source];
  };
  std::vector<DefinitionId> current(storage.size());
  const Cell no_cell[] = {ptx::kNone};
  std::size_t next = 0;  // of the mentions
  for (Node node = 0; node < flow.nodes.size(); ++node) {
    first_step_.push_back(steps.size());
    if (node == 0) add_step({}, {}, no_cell);
    for (std::uint32_t i = 0; node == 0 && i < parameters.size(); ++i) {
      add_step({.kind = StepKind::parameter, .index = i}, {}, {&parameters[i].cell, 1});
    }
    for (const std::uint32_t i : phis_at[node]) {
      const graph::Phi& phi = form.phis[i];
      sources[mentions.size() + i] = definitions.size();
      add_step({.kind = StepKind::phi, .node = node},
               std::vector<Cell>(phi.inputs.size(), phi.variable), {&phi.variable, 1});
    }
    if (flow.nodes[node].block != ptx::kNone) add_instructions(node);
    for (std::uint32_t i = 0; node == flow.exit && i < results.size(); ++i) {
      add_step({.kind = StepKind::result, .node = node, .index = i}, {&results[i].cell, 1},
               no_cell);
    }

    // What the node is entered with comes from its own phis or from a dominator, which is done.
    std::size_t own = next;
    for (; next < mentions.size() && mentions[next].node == node; ++next) {
      current[mentions[next].variable] = definition_of(form.on_entry[next]);
    }
    read_and_write(node, current);
    for (; own < next; ++own) sources[own] = current[mentions[own].variable];
  }
  first_step_.push_back(steps.size());
  for (std::size_t i = 0; i < form.phis.size(); ++i) {
    std::uint32_t use = step_of(sources[mentions.size() + i]).uses_begin;
    for (const graph::Source input : form.phis[i].inputs) {
      uses[use++].definition = definition_of(input);
    }
  }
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

    // The new value is known here; read_and_write finds the guard and the old value.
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

// Gives the uses of the node's steps, which are the last so far, their definitions.
void Ssa::read_and_write(Node node, std::vector<DefinitionId>& current) {
  DefinitionId guard = kUndefined;
  for (const Step& step : std::span(steps).subspan(first_step_[node])) {
    if (step.kind == StepKind::phi) continue;
    if (step.kind == StepKind::merge) {
      uses[step.uses_begin].definition = guard;
      uses[step.uses_end - 1].definition = current[uses[step.uses_end - 1].cell];
    } else {
      for (auto i = step.uses_begin; i < step.uses_end; ++i) {
        uses[i].definition = current[uses[i].cell];
      }
    }
    if (step.kind == StepKind::instruction && instruction_of(step).guard) {
      guard = uses[step.uses_begin].definition;
      continue;  // its merges do the writing
    }
    for (DefinitionId made = step.definitions_begin; made < step.definitions_end; ++made) {
      if (definitions[made].cell != ptx::kNone) current[definitions[made].cell] = made;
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

DefinitionId Ssa::returned_to(std::span<const Port> ports, Cell cell) const {
  const auto port = std::ranges::find(ports, cell, &Port::cell);
  const Port* source = port == ports.end() ? nullptr : port->source_among(results);
  if (source == nullptr) return ptx::kNone;
  if (flow.exit == kNoNode) return kUndefined;
  const StepId first = first_step_[flow.exit + 1] - results.size();
  return steps[first + (source - results.data())].definitions_begin;
}

std::optional<unsigned> Ssa::element_of(DefinitionId definition) const {
  const ptx::Instruction& code = instruction_of(step_of(definition));
  const bool stores = code.opcode == ptx::Opcode::st;
  const auto elements = ptx::elements_of(code.operands[stores ? 1 : 0]);
  unsigned earlier = definition - step_of(definition).definitions_begin;
  for (unsigned i = 0; i < elements.size(); ++i) {
    if (elements[i].kind == ptx::Operand::Kind::sink) continue;
    if (stores ? storage.field(code, i) == definitions[definition].cell : earlier-- == 0) return i;
  }
  return std::nullopt;
}

Cell Ssa::copied_into(DefinitionId definition) const {
  const ptx::Instruction& code = instruction_of(step_of(definition));
  const auto element = code.space == ptx::Space::param ? element_of(definition) : std::nullopt;
  if (!element) return ptx::kNone;
  if (code.opcode != ptx::Opcode::st) return storage.field(code, *element);
  const ptx::Operand& source = ptx::elements_of(code.operands[1])[*element];
  return source.kind == ptx::Operand::Kind::reg ? source.id : ptx::kNone;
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
