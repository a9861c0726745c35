// A function in static single assignment form, laid over its PTX without changing it.
//
// Each step reads some definitions and makes others. Steps are numbered in the order of the flow
// graph's nodes, so a definition comes before its uses, except for uses by a header's phis.
#pragma once

#include <cstdint>
#include <optional>
#include <ranges>
#include <span>
#include <vector>

#include "analysis/flow_graph.hpp"
#include "analysis/storage.hpp"
#include "ptx/module.hpp"

namespace lanewise::analysis {

using StepId = std::uint32_t;
using DefinitionId = std::uint32_t;

// What a cell holds before it is written. A phi that would join this with other definitions may be
// left out, with its uses reading this alone.
inline constexpr DefinitionId kUndefined = 0;

enum class StepKind : std::uint8_t {
  undefined,
  parameter,    // makes parameters[index]
  phi,          // reads what its node's predecessors bring, as a graph::Phi does
  instruction,  // a conditional branch makes a definition with no cell: its choice
  merge,        // after a guarded write: reads the guard, the new value and the old one
  result,       // reads results[index] at the exit, and makes a copy with no cell
};

struct Step {
  StepKind kind = StepKind::undefined;
  bool after_barrier = false;  // in the same block
  Node node = 0;
  std::uint32_t index = 0;  // of the instruction in its block, or of the port
  std::uint32_t uses_begin = 0;
  std::uint32_t uses_end = 0;
  DefinitionId definitions_begin = 0;
  DefinitionId definitions_end = 0;
};

struct Use {
  Cell cell = 0;
  DefinitionId definition = kUndefined;
};

struct Definition {
  Cell cell = ptx::kNone;
  StepId step = 0;
};

// The uses outside a cycle of what is defined in it.
struct Escapes {
  std::vector<StepId> users;  // of its own members' definitions
  // The range of the users' innermost cycles, for the cycles inside this one too.
  CycleId least_cycle = kNoCycle;
  CycleId greatest_cycle = 0;
};

class Ssa {
 public:
  // The function must be defined, and its known instructions verified. Throws InputError if it
  // needs more phis than graph::build_ssa allows.
  Ssa(const ptx::Module& module, const ptx::Function& function);

  std::span<const Use> uses_of(const Step& step) const {
    return std::span(uses).subspan(step.uses_begin, step.uses_end - step.uses_begin);
  }
  std::span<const StepId> users_of(DefinitionId definition) const {
    return std::span(users_).subspan(users_begin_[definition],
                                     users_begin_[definition + 1] - users_begin_[definition]);
  }
  auto steps_in(Node node) const {
    return std::views::iota(first_step_[node], first_step_[node + 1]);
  }
  const Step& step_of(DefinitionId definition) const { return steps[definitions[definition].step]; }

  // What is returned into a caller's cell, which is among the `ports` of its call. ptx::kNone if
  // that cannot be followed, and kUndefined if the function never returns.
  DefinitionId returned_to(std::span<const Port> ports, Cell cell) const;

  // Which element of an instruction's result a definition is, or of the source of an st.param. None
  // for the carry, and for a field that the store only spoils.
  std::optional<unsigned> element_of(DefinitionId definition) const;

  // The cell that an ld.param or st.param copies into a definition, or ptx::kNone.
  Cell copied_into(DefinitionId definition) const;

  // ptx::kNone in a block that the flow graph leaves out.
  StepId step_at(ptx::BlockId block, std::uint32_t instruction) const;

  // For an `instruction` or `merge` step.
  const ptx::Instruction& instruction_of(const Step& step) const {
    return function.blocks[flow.nodes[step.node].block].instructions[step.index];
  }

  // What a step reads from or writes to a cell, or ptx::kNone.
  DefinitionId read_by(const Step& step, Cell cell) const;
  DefinitionId written_by(const Step& step, Cell cell) const;

  const ptx::Function& function;
  const FlowGraph flow;
  const Storage storage;
  const std::vector<Port> parameters;  // parameter i is definition i + 1
  const std::vector<Port> results;
  std::vector<Step> steps;
  std::vector<Use> uses;
  std::vector<Definition> definitions;
  std::vector<Escapes> escapes;  // for each cycle

 private:
  void add_step(Step step, std::span<const Cell> reads, std::span<const Cell> writes);
  void add_instructions(Node node);
  void read_and_write(Node node, std::vector<DefinitionId>& current);
  void index_users();

  std::vector<StepId> first_step_;  // of each node
  std::vector<std::vector<StepId>> instruction_steps_;
  std::vector<std::uint32_t> users_begin_;
  std::vector<StepId> users_;
};

}  // namespace lanewise::analysis
