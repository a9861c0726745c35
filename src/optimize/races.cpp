#include "optimize/races.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "analysis/holds.hpp"
#include "ptx/opcodes.hpp"

namespace lanewise::optimize {
namespace {

using ptx::Instruction;
using ptx::Opcode;
using ptx::Operand;

// Beyond these the proof gives up, so that a branch costs a bounded time.
constexpr std::size_t kMostNodes = 1024;
constexpr std::size_t kMostPairs = 250'000;
constexpr const char* kTooLarge = "its arms are too large to rule out a race between them";

constexpr std::int64_t kMostThreads = 1024;
constexpr std::int64_t kFar = 1 << 30;  // so that no distance wraps round in 32 bits

bool tells_lanes_apart(const Operand& operand) {
  const auto special = static_cast<ptx::Special>(operand.id);
  return (operand.kind == Operand::Kind::special && special != ptx::Special::tid_x &&
          ptx::varies_by_lane(special)) ||
         std::ranges::any_of(operand.elements, tells_lanes_apart);
}

bool depends_on_x_alone(const ptx::Module& module, const ptx::Function& kernel) {
  if (const auto& block = kernel.required_threads) return (*block)[1] * (*block)[2] == 1;
  return !analysis::holds(module, [](const Instruction& instruction) {
    const ptx::DivergenceRule rule = ptx::divergence_rule(instruction);
    const bool differs_by_lane =
        rule == ptx::DivergenceRule::shuffle ||
        (rule == ptx::DivergenceRule::always && ptx::effects_of(instruction).convergent);
    return differs_by_lane || std::ranges::any_of(instruction.operands, tells_lanes_apart);
  });
}

bool is_private(const Instruction& instruction) {
  return instruction.space == ptx::Space::local || instruction.space == ptx::Space::param ||
         instruction.space == ptx::Space::constant;
}

// What a call does is taken to be what any device function does.
ptx::Effects shared_effects(const ptx::Module& module, const Instruction& instruction) {
  if (instruction.opcode != Opcode::call)
    return is_private(instruction) ? ptx::Effects{} : ptx::effects_of(instruction);
  const auto any_does = [&](bool ptx::Effects::* effect) {
    return std::ranges::any_of(module.functions, [&](const ptx::Function& function) {
      return !function.is_kernel && analysis::holds(function, [&](const Instruction& inner) {
        return inner.opcode != Opcode::call && !is_private(inner) && ptx::effects_of(inner).*effect;
      });
    });
  };
  return {.reads_memory = any_does(&ptx::Effects::reads_memory),
          .writes_memory = any_does(&ptx::Effects::writes_memory)};
}

bool is_atomic(const Instruction& instruction) {
  return instruction.opcode == Opcode::atom || instruction.opcode == Opcode::red;
}

// order.hpp has ruled out those whose own order shows.
bool commute(const Instruction& first, const Instruction& second) {
  using enum ptx::Modifier;
  if (!is_atomic(first) || !is_atomic(second) ||
      ptx::bits_of(first.type()) != ptx::bits_of(second.type()))
    return false;
  const auto both = [&](ptx::Modifier operation) {
    return first.has(operation) && second.has(operation);
  };
  return both(add) || both(and_) || both(or_) || both(xor_) ||
         ((both(min) || both(max)) && first.type() == second.type());
}

std::int64_t bytes_of(const Instruction& access) {
  return ptx::bytes_of(access.type()) * access.vector_width();
}

}  // namespace

// Value numbering, since each arm tends to compute the same address again.
class Races::Numbering {
 public:
  explicit Numbering(const analysis::Ssa& ssa) : ssa_(ssa) {
    for (const analysis::Definition& definition : ssa.definitions) {
      const analysis::Step& step = ssa.steps[definition.step];
      const bool is_computed = step.kind == analysis::StepKind::instruction &&
                               step.definitions_end == step.definitions_begin + 1 &&
                               computes(ssa.instruction_of(step));
      terms_.push_back(is_computed ? of_result(step) : Term{bases_++, 0, step.node});
    }
  }

  Term of(const analysis::Step& step, const Operand& operand) {
    if (operand.kind != Operand::Kind::reg)
      return {number({-1, static_cast<std::int64_t>(operand.kind), operand.id}), operand.value};
    Term term = terms_[ssa_.read_by(step, operand.id)];
    term.offset = moved(term.offset, operand.value);
    return term;
  }

 private:
  static std::int64_t moved(std::int64_t offset, std::int64_t by) {
    return static_cast<std::int64_t>(static_cast<std::uint64_t>(offset) + by);
  }

  bool computes(const Instruction& instruction) const {
    const bool loads_parameter = instruction.opcode == Opcode::ld &&
                                 ssa_.storage.is_kernel_parameter(instruction.operands[1]);
    return (loads_parameter || ptx::effects_of(instruction).is_pure()) &&
           std::ranges::all_of(instruction.operands, [](const Operand& operand) {
             return operand.elements.empty() && !operand.negated && operand.selector_unit == 0;
           });
  }

  std::uint32_t number(std::vector<std::int64_t> key) {
    const auto [entry, is_new] = numbers_.try_emplace(std::move(key), bases_);
    if (is_new) ++bases_;
    return entry->second;
  }

  Term of_result(const analysis::Step& step) {
    const Instruction& instruction = ssa_.instruction_of(step);
    const std::vector<Operand>& operands = instruction.operands;
    const ptx::Type type = instruction.type();
    if (instruction.opcode == Opcode::mov && !operands[1].is_literal())
      return of(step, operands[1]);
    if (instruction.opcode == Opcode::add && instruction.modifiers.empty() && !is_float(type) &&
        !is_packed(type) && operands[2].kind == Operand::Kind::integer) {
      Term term = of(step, operands[1]);
      term.offset = moved(term.offset, operands[2].value);
      return term;
    }
    std::vector<std::int64_t> key{static_cast<std::int64_t>(instruction.opcode),
                                  static_cast<std::int64_t>(instruction.space),
                                  static_cast<std::int64_t>(instruction.modifiers.size())};
    for (const ptx::Type each : instruction.types) key.push_back(static_cast<std::int64_t>(each));
    for (const ptx::Modifier each : instruction.modifiers)
      key.push_back(static_cast<std::int64_t>(each));
    graph::Node newest = 0;
    for (const Operand& operand : std::span(operands).subspan(1)) {
      const Term source = of(step, operand);
      key.insert(key.end(), {source.base, source.offset});
      newest = std::max(newest, source.newest);
    }
    return {number(std::move(key)), 0, newest};
  }

  const analysis::Ssa& ssa_;
  std::vector<Term> terms_;  // of each definition
  std::map<std::vector<std::int64_t>, std::uint32_t> numbers_;
  std::uint32_t bases_ = 0;
};

Races::Races(const ptx::Module& module, ptx::FunctionId kernel, const NoAlias& assertion)
    : module_(module),
      kernel_(kernel),
      module_ssa_(module),
      ssa_(module_ssa_.function(kernel)),
      aliases_(module, module.functions[kernel], assertion),
      depends_on_x_alone_(depends_on_x_alone(module, module.functions[kernel])),
      accesses_(ssa_.flow.nodes.size()) {
  const analysis::Divergence divergence(module_ssa_, kernel);
  const ptx::Effects of_call = shared_effects(module, {.opcode = Opcode::call});
  Numbering numbering(ssa_);
  for (const analysis::Step& step : ssa_.steps) {
    if (step.kind != analysis::StepKind::instruction) continue;
    const Instruction& instruction = ssa_.instruction_of(step);
    const ptx::Effects effects =
        instruction.opcode == Opcode::call ? of_call : shared_effects(module, instruction);
    if (!effects.reads_memory && !effects.writes_memory) continue;
    accesses_[step.node].push_back({&instruction, step.node, effects.writes_memory});
    if (is_plain_access(instruction) || is_atomic(instruction))
      note_access(divergence, numbering, step);
  }
}

void Races::note_access(const analysis::Divergence& divergence, Numbering& numbering,
                        const analysis::Step& step) {
  Access& access = accesses_[step.node].back();
  const Operand& address = address_of(*access.instruction);
  access.address = numbering.of(step, address);
  const analysis::Value value =
      divergence.operand({kernel_, ssa_.flow.nodes[step.node].block, step.index}, address);
  constexpr unsigned kIndexBits = 32;
  if (value.bits >= kIndexBits && value.runtime_strides == 0 && value.stride[1] == 0 &&
      value.stride[2] == 0 && value.stride[0] > -kFar / kMostThreads &&
      value.stride[0] < kFar / kMostThreads)
    access.stride = value.stride[0];
}

// False if it grows too large.
bool Races::add_region(graph::Node head, std::set<graph::Node>& region) const {
  const analysis::FlowGraph& flow = ssa_.flow;
  std::set<graph::Node> seen{flow.nodes[head].post_dominator};
  for (std::vector<graph::Node> work = flow.successors[head]; !work.empty();) {
    const graph::Node node = work.back();
    work.pop_back();
    if (!seen.insert(node).second) continue;
    if (seen.size() > kMostNodes) return false;
    region.insert(node);
    work.insert(work.end(), flow.successors[node].begin(), flow.successors[node].end());
  }
  return true;
}

bool Races::may_race(const Access& first, const Access& second,
                     const std::set<graph::Node>& region) const {
  const Instruction& a = *first.instruction;
  const Instruction& b = *second.instruction;
  if (!first.address || !second.address) return true;
  if (commute(a, b)) return false;
  // What the region itself makes may differ between two lanes in any way.
  if (first.address->base != second.address->base || a.space != b.space || !first.stride ||
      first.stride != second.stride || region.contains(first.address->newest))
    return aliases_.may_overlap(a, b);
  const std::array offsets{first.address->offset, second.address->offset};
  if (std::ranges::any_of(offsets, [](std::int64_t at) { return at < -kFar / 2 || at > kFar / 2; }))
    return true;

  // The lanes overlap if theirs is one of these distances in %tid.x.
  const std::int64_t stride = std::abs(*first.stride);
  for (std::int64_t gap = 1 - bytes_of(a); gap < bytes_of(b); ++gap) {
    const std::int64_t distance = std::abs(gap + offsets[1] - offsets[0]);
    if (distance == 0 && (stride == 0 || !depends_on_x_alone_)) return true;
    if (distance != 0 && distance < stride * kMostThreads && distance % stride == 0) return true;
  }
  return false;
}

std::string Races::find(ptx::BlockId head, bool with_head) const {
  const analysis::FlowGraph& flow = ssa_.flow;
  const graph::Node node = flow.node_of_block[head];
  if (node == analysis::kNoNode || flow.successors[node].size() < 2) return "";
  // An arm that other branches lead to as well brings their lanes along.
  graph::Node top = node;
  for (const graph::Node next : flow.successors[node])
    top = std::min(top, flow.dominators.parent(next));
  std::set<graph::Node> region;
  if (!add_region(node, region) || (top != node && !add_region(top, region))) return kTooLarge;

  std::vector<const Access*> accesses;
  std::set<graph::Node> nodes = region;
  if (with_head) nodes.insert(node);
  for (const graph::Node member : nodes) {
    for (const Access& access : accesses_[member]) accesses.push_back(&access);
  }
  // Lanes go through the first block of an arm together, before and after fusion.
  const auto keeps_order = [&](graph::Node member) {
    return !with_head && !region.contains(node) && flow.predecessors[member] == std::vector{node};
  };
  std::size_t pairs = 0;
  for (const Access* write : accesses) {
    if (!write->writes) continue;
    pairs += accesses.size();
    if (pairs > kMostPairs) return kTooLarge;
    const bool is_in_step = keeps_order(write->node);
    for (const Access* other : accesses) {
      if ((is_in_step && other->node == write->node) || !may_race(*write, *other, region)) continue;
      const auto describe = [&](const Access* access) {
        const Instruction& instruction = *access->instruction;
        return fmt::format("{} at {}", mnemonic(instruction),
                           to_string(source_locations(module_, ssa_.function, instruction).back()));
      };
      return fmt::format("{} may race with {} in another lane", describe(write), describe(other));
    }
  }
  return "";
}

}  // namespace lanewise::optimize
