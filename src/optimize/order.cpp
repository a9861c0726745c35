#include "optimize/order.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/flow_graph.hpp"
#include "analysis/holds.hpp"
#include "engine/run/warp.hpp"
#include "graph/reachable.hpp"
#include "ptx/control_flow.hpp"
#include "ptx/opcodes.hpp"
#include "ptx/predicates.hpp"
#include "support/demangle.hpp"
#include "transform/registers.hpp"

namespace lanewise::optimize {
namespace {

using ptx::Instruction;
using ptx::Opcode;

// printf and malloc are among the functions whose code is not here.
std::string describe_call(const ptx::Module& module, const ptx::Function& caller,
                          const Instruction& call) {
  if (direct_callee(call) == ptx::kNone) return "an indirect call";
  const ptx::Function& callee = module.functions[direct_callee(call)];
  if (callee.is_defined() || ptx::transfers_control(module, caller, call)) return "";
  return "a call of " + demangle(callee.name);
}

bool shows_order(const Instruction& instruction, const std::vector<bool>& is_read) {
  switch (instruction.opcode) {
    case Opcode::activemask: return true;
    case Opcode::ld:  // volatile, or part of a protocol between threads
    case Opcode::st:
    case Opcode::mov:  // of a clock or a counter
    case Opcode::cvt: return ptx::effects_of(instruction).ordered;
    default: return is_order_dependent_atomic(instruction, is_read);
  }
}

// At most, for one group of lanes. The engine may branch around an instruction, and stop after it.
std::size_t count_segments(const ptx::Function& function) {
  constexpr std::size_t kMostForEach = 3;
  const auto ends_segment = [](const Instruction& each) {
    return each.opcode != Opcode::bra && (each.guard || ptx::effects_of(each).ordered);
  };
  std::size_t count = 0;
  for (const ptx::BasicBlock& block : function.blocks)
    count += kMostForEach * (1 + std::ranges::count_if(block.instructions, ends_segment));
  return count;
}

// Paths meet only where their lanes rejoin, so no block runs twice for a warp.
bool runs_each_block_once(const analysis::FlowGraph& flow) {
  for (analysis::Node node = 0; node < flow.nodes.size(); ++node) {
    if (flow.predecessors[node].size() > 1 &&
        flow.nodes[flow.dominators.parent(node)].rejoin != node)
      return false;
  }
  return flow.cycles.empty();
}

}  // namespace

bool is_order_dependent_atomic(const Instruction& instruction, const std::vector<bool>& is_read) {
  using enum ptx::Modifier;
  if (!is_atomic(instruction)) return false;
  if (instruction.has(exch) || instruction.has(cas) ||
      (instruction.has(add) && ptx::is_float(instruction.type())))
    return true;
  return std::ranges::any_of(ptx::registers_written(instruction),
                             [&](ptx::RegisterId reg) { return is_read[reg]; });
}

std::string find_order_dependence(const ptx::Module& module) {
  for (const ptx::Function& function : module.functions) {
    const std::vector<bool> is_read = transform::find_read_registers(function);
    for (const Instruction& instruction : instructions_of(function)) {
      const std::string what = instruction.opcode == Opcode::call
                                   ? describe_call(module, function, instruction)
                               : shows_order(instruction, is_read) ? mnemonic(instruction)
                                                                   : "";
      if (what.empty()) continue;
      return fmt::format("{} at {} can show the order in which threads run", what,
                         to_string(source_locations(module, function, instruction).back()));
    }
  }
  return "";
}

bool warps_keep_their_order(const ptx::Module& module, const ptx::Function& version) {
  const auto is_shared = [](const auto& each) { return ptx::is_shared(each.space); };
  unsigned witnesses = 0;
  const auto is_obstacle = [&](const Instruction& instruction) {
    if (is_shared(instruction) || instruction.opcode == Opcode::brx) return true;
    if (is_atomic(instruction) || is_printf(module, instruction)) return ++witnesses > 1;
    const ptx::Effects effects = ptx::effects_of(instruction);
    return effects.ordered || effects.convergent;
  };
  return count_segments(version) * engine::kWarpSize < engine::kSliceSegments &&
         std::ranges::none_of(module.variables, is_shared) &&
         std::ranges::none_of(version.variables, is_shared) &&
         !analysis::holds(version, is_obstacle) && runs_each_block_once({module, version});
}

bool rejoins_without_effects(const ptx::Module& module, const ptx::Function& kernel,
                             ptx::BlockId head) {
  using analysis::Node;
  const analysis::FlowGraph flow(module, kernel);
  const Node top = flow.node_of_block[head];
  if (top == analysis::kNoNode || flow.nodes[top].exits_early) return false;
  const Node join = flow.nodes[top].rejoin;
  if (join == analysis::kNoNode) return false;
  const auto has_effect = [](const Instruction& instruction) {
    ptx::Effects effects = ptx::effects_of(instruction);
    effects.reads_memory = effects.reads_carry = effects.writes_carry = false;
    return instruction.opcode != Opcode::bra && !effects.is_pure();
  };
  const auto precedes_join = [&](Node node) { return node != join; };
  return std::ranges::none_of(
      graph::reachable(flow.successors, flow.successors[top], precedes_join), [&](Node node) {
        const analysis::FlowNode& inner = flow.nodes[node];
        return inner.block == ptx::kNone || inner.exits_early || flow.successors[node].empty() ||
               !flow.dominates(top, node) ||
               std::ranges::any_of(kernel.blocks[inner.block].instructions, has_effect);
      });
}

bool exchanges_between_lanes(const ptx::Module& module) {
  return analysis::holds(module, [](const Instruction& instruction) {
    return ptx::class_of(instruction) == ptx::InstructionClass::warp_exchange;
  });
}

}  // namespace lanewise::optimize
