#include "analysis/block_frequencies.hpp"

#include <algorithm>

#include "graph/frequencies.hpp"
#include "ptx/control_flow.hpp"
#include "ptx/opcodes.hpp"
#include "ptx/predicates.hpp"

namespace lanewise::analysis {
namespace {

using ptx::Modifier;
using ptx::Opcode;

// The chance that a plain comparison holds, by the opcode and pointer heuristics.
double chance_of(const ptx::Instruction& compare) {
  if (compare.operands.size() != 3) return 0.5;
  const ptx::Operand& right = compare.operands[2];
  if (compare.has(Modifier::eq) || compare.has(Modifier::ne)) {
    const bool pointers = ptx::bits_of(compare.type()) == 64 && !ptx::is_float(compare.type());
    const double differ = right.is_literal() ? graph::kOpcodeHeuristic
                          : pointers         ? graph::kPointerHeuristic
                                             : 0.5;
    return compare.has(Modifier::ne) ? differ : 1 - differ;
  }
  // Compilers write `x <= 0` as `x < 1`, and `x >= 0` as `x > -1`.
  if (right.kind != ptx::Operand::Kind::integer || right.value < -1 || right.value > 1) return 0.5;
  if (compare.has(Modifier::lt) || compare.has(Modifier::le)) return 1 - graph::kOpcodeHeuristic;
  return compare.has(Modifier::gt) || compare.has(Modifier::ge) ? graph::kOpcodeHeuristic : 0.5;
}

graph::NodeFacts facts_of(const ptx::Module& module, const ptx::Function& function,
                          const ptx::BasicBlock& block) {
  graph::NodeFacts facts;
  if (block.instructions.empty()) return facts;
  const ptx::Instruction& last = block.instructions.back();
  for (const ptx::Instruction& code : block.instructions) {
    facts.calls |= code.opcode == Opcode::call;
    facts.stores |= code.opcode == Opcode::st && code.space != ptx::Space::param;
    if (code.opcode == Opcode::setp && code.operands[0].kind == ptx::Operand::Kind::reg &&
        last.guard && code.operands[0].id == last.guard.predicate) {
      facts.evidence = last.guard.negated ? 1 - chance_of(code) : chance_of(code);
    }
  }
  facts.traps = !last.guard && (last.opcode == Opcode::trap || last.opcode == Opcode::call) &&
                ptx::transfers_control(module, function, last);
  return facts;
}

}  // namespace

std::vector<double> block_frequencies(const ptx::Module& module, const ptx::Function& function) {
  graph::Graph edges = ptx::successors(module, function);
  const graph::Node end = edges.size();
  std::vector<graph::NodeFacts> facts;
  for (graph::Node block = 0; block < end; ++block) {
    facts.push_back(facts_of(module, function, function.blocks[block]));
    const std::vector<ptx::Instruction>& code = function.blocks[block].instructions;
    if (code.empty() || !code.back().guard) continue;
    // A guarded return is a branch whose first way leads out.
    if (is_return(code.back())) {
      edges[block].insert(edges[block].begin(), end);
    } else if (code.back().opcode == Opcode::bra && block + 1 == end) {
      edges[block].push_back(end);
    }
  }
  edges.emplace_back();
  facts.emplace_back();
  std::vector<double> result =
      graph::node_frequencies(edges, graph::branch_probabilities(edges, facts));
  result.pop_back();
  return result;
}

std::map<ptx::FunctionId, std::vector<double>> kernel_frequencies(
    ModuleSsa& module, std::span<const ptx::FunctionId> functions) {
  std::map<ptx::FunctionId, graph::Node> node_of;
  for (const ptx::FunctionId id : functions) node_of.emplace(id, node_of.size());
  std::map<ptx::FunctionId, std::vector<double>> result;
  graph::Graph calls(functions.size());
  std::vector<std::vector<double>> counts(functions.size());  // of each edge, for one call
  for (const auto& [id, node] : node_of) {
    const ptx::Function& function = module.module().functions[id];
    const std::vector<double>& own = result[id] = block_frequencies(module.module(), function);
    for (ptx::BlockId block = 0; block < own.size(); ++block) {
      for (const ptx::Instruction& code : function.blocks[block].instructions) {
        if (code.opcode != Opcode::call) continue;
        const std::vector<ptx::FunctionId> targets = module.targets(code);
        for (const ptx::FunctionId target : targets) {
          if (!node_of.contains(target)) continue;
          calls[node].push_back(node_of.at(target));
          counts[node].push_back(own[block] / targets.size());
        }
      }
    }
  }
  std::vector<double> entries(functions.size());
  entries[0] = 1;
  for (const graph::Node node : graph::reverse_postorder(calls)) {
    const double times = std::min(entries[node], graph::kMaxFrequency);
    for (std::size_t i = 0; i < calls[node].size(); ++i)
      entries[calls[node][i]] += times * counts[node][i];
    for (double& frequency : result[functions[node]]) frequency *= times;
  }
  return result;
}

}  // namespace lanewise::analysis
