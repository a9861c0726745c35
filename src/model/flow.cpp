#include "model/flow.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "model/device.hpp"
#include "model/linear_program.hpp"
#include "support/align.hpp"
#include "support/memo.hpp"
#include "toolchain/digest.hpp"

namespace lanewise::model {
namespace {

// Costs in the objective. Errors are absolute, so each piece of evidence has a vote of its weight,
// and a few instructions with a wrong line cannot outvote a loop however long it runs.
constexpr double kWeakWeight = 0.1;
constexpr double kLimitWeight = 1;
constexpr double kReluctance = 1e-5;  // to run an instruction
constexpr double kLostThread = 1e6;

// The weight of a machine instruction as the one-for-one translation of a PTX instruction, or 0 if
// it may be one of several. ptxas moves what has side effects least.
double weight_as_translation(const ptx::Instruction& from, sass::Opcode opcode) {
  using enum ptx::Opcode;
  using enum sass::Opcode;
  const auto is = [&](auto... names) { return ((opcode == names) || ...); };
  switch (from.opcode) {
    case st: return is(STG, STS, ST) ? 4 : 0;
    case bar:
    case barrier: return is(BAR) ? 4 : 0;
    case shfl: return is(SHFL) ? 2 : 0;
    case ld: return is(LDG, LDS, LD) ? 2 : 0;
    case fma: return is(FFMA, DFMA, HFMA2) ? 1 : 0;
    case add:
    case sub:
    case mul: return is(FADD, FMUL, FFMA, DADD, DMUL, DFMA) ? 1 : 0;
    case mad: return is(IMAD) && bytes_of(from.type()) == 4 ? 0.5 : 0;
    case sin:
    case cos:
    case ex2:
    case lg2:
    case tanh: return is(MUFU) ? 2 : 0;
    case rcp:
    case sqrt:
    case rsqrt: return is(MUFU) && from.has(ptx::Modifier::approx) ? 2 : 0;
    default: return 0;
  }
}

// Whether ptxas may turn it into branches and loops of its own, or has no code for it.
bool says_nothing(const ptx::Instruction& from) {
  using enum ptx::Opcode;
  constexpr std::array kOpcodes{div, rem,  rcp, sqrt,    rsqrt, atom, red,   call,  ret, exit,
                                mov, cvta, bar, barrier, shfl,  vote, match, redux, brx};
  return std::ranges::count(kOpcodes, from.opcode) != 0 || from.space == ptx::Space::param;
}

// The copies of one PTX instruction, as a number for each machine block.
using Copies = std::map<std::uint32_t, unsigned>;

// "These copies together ran for so many lanes, in so many warps."
struct Evidence {
  double lanes = 0;
  double warps = 0;
  double weight = 0;
};

using AllEvidence = std::map<std::pair<Copies, std::uint64_t>, Evidence>;  // by copies and lanes

// The machine instructions of one opcode that come from one PTX instruction.
struct Group {
  Copies copies;
  std::set<std::uint32_t> predicated;  // the blocks in which a copy has a predicate

  // A branch that became predicates has its instructions issued for the other lanes too, so they
  // say nothing. But an unrolled loop still does, if only its last trips have predicates.
  Copies telling_copies() const {
    if (predicated.empty()) return copies;
    Copies plain = copies;
    std::erase_if(plain, [&](const auto& each) { return predicated.contains(each.first); });
    const bool is_unrolled =
        std::ranges::any_of(plain, [](const auto& each) { return each.second > 1; });
    return is_unrolled ? plain : Copies();
  }
};

AllEvidence gather_evidence(const sass::Kernel& kernel, const PtxCounts& counts) {
  std::map<std::pair<ptx::Place, sass::Opcode>, Group> groups;
  for (std::uint32_t block = 0; block < kernel.blocks.size(); ++block) {
    for (std::uint32_t i = kernel.blocks[block].first; i < kernel.blocks[block].end; ++i) {
      const sass::Instruction& instruction = kernel.instructions[i];
      if (!instruction.from || instruction.does(sass::Effect::glue) || instruction.has("MOV"))
        continue;
      Group& group = groups[{*instruction.from, instruction.opcode}];
      ++group.copies[block];
      if (instruction.guard != sass::kNoRegister) group.predicated.insert(block);
    }
  }
  AllEvidence evidence;
  for (const auto& [key, group] : groups) {
    const ptx::Instruction& from = counts.instruction(key.first);
    const Copies copies = from.guard ? group.copies : group.telling_copies();
    if (copies.empty()) continue;
    double weight = weight_as_translation(from, key.second);
    const bool is_single =
        std::ranges::all_of(copies, [](const auto& each) { return each.second == 1; });
    if (weight == 0 && is_single && !says_nothing(from)) weight = kWeakWeight;
    const engine::InstructionCounts& ran = counts.at(key.first);
    if (weight != 0) {
      Evidence& said = evidence[{copies, ran.lanes}];
      said = {static_cast<double>(ran.lanes), static_cast<double>(ran.warps), said.weight + weight};
    }
  }
  return evidence;
}

class FlowSolver {
 public:
  FlowSolver(const sass::Kernel& kernel, const PtxCounts& counts)
      : kernel_(kernel), counts_(counts), flows_(kernel.blocks.size()) {
    for (const auto& [key, said] : gather_evidence(kernel, counts))
      evidence_.emplace_back(key.first, said);
  }

  std::vector<BlockFlow> solve() && {
    solve_lanes();
    find_warps();
    return std::move(flows_);
  }

 private:
  // The unknowns count executions by the average thread. The first are those of the blocks.
  void solve_lanes() {
    const std::size_t blocks = kernel_.blocks.size();
    LinearProgram program;
    for (const sass::Block& block : kernel_.blocks)
      program.add_unknown(kReluctance * (block.end - block.first));
    std::vector<LinearProgram::Terms> entering(blocks);
    std::vector<std::vector<int>> edges(blocks);
    for (std::uint32_t i = 0; i < blocks; ++i) {
      const sass::Block& block = kernel_.blocks[i];
      LinearProgram::Terms leaving{{i, -1}};
      for (const std::uint32_t next : block.successors) {
        edges[i].push_back(program.add_unknown(0));
        leaving.emplace_back(edges[i].back(), 1);
        entering[next].emplace_back(edges[i].back(), 1);
      }
      // A thread may fault or be killed anywhere, but that is the last explanation.
      leaving.emplace_back(
          program.add_unknown(block.leaves || block.successors.empty() ? 0 : kLostThread), 1);
      program.require(leaving, 0);
      for (const std::uint32_t callee : block.callees) entering[callee].emplace_back(i, 1);
      if (block.has_other_callers) entering[i].emplace_back(program.add_unknown(0), 1);
    }
    for (std::uint32_t i = 0; i < blocks; ++i) {
      entering[i].emplace_back(i, -1);
      program.require(entering[i], i == 0 ? -1 : 0);
    }
    for (const auto& [copies, said] : evidence_) {
      const double wanted = said.lanes / counts_.threads();
      LinearProgram::Terms terms{{program.add_unknown(said.weight), 1},
                                 {program.add_unknown(said.weight), -1}};
      for (const auto& [block, times] : copies) terms.emplace_back(block, times);
      program.require(terms, wanted);
    }
    for (std::uint32_t i = 0; i < blocks; ++i) limit_exits(program, i, edges[i]);
    limit_peeled_trips(program);
    const std::vector<double> solution = program.minimize();
    const auto lanes_of = [&](int unknown) {
      const double lanes = solution[unknown] * counts_.threads();
      return lanes < 1e-3 ? 0 : lanes;
    };
    for (std::uint32_t i = 0; i < blocks; ++i) {
      flows_[i].lanes = lanes_of(i);
      for (const int edge : edges[i]) flows_[i].edges.push_back(lanes_of(edge));
    }
  }

  // A loop's count alone does not tell one thread's many trips from many threads' few. No more
  // threads leave any copy of it than left the PTX's.
  void limit_exits(LinearProgram& program, std::uint32_t index,
                   const std::vector<int>& edges) const {
    const sass::Block& block = kernel_.blocks[index];
    if (block.successors.size() != 2) return;
    const bool first_repeats = is_back_edge(kernel_.cycles, index, block.successors[0]);
    if (!first_repeats && !is_back_edge(kernel_.cycles, index, block.successors[1])) return;
    if (const auto exits = counts_.loop_exits(kernel_.instructions[block.end - 1].from))
      prefer_at_most(program, edges[first_repeats ? 1 : 0], *exits);
  }

  // Nor can more threads run the trips that ptxas has peeled off a loop than entered it.
  void limit_peeled_trips(LinearProgram& program) const {
    for (std::size_t i = kernel_.blocks.size(); i-- > 0;) {
      const sass::Block& block = kernel_.blocks[i];
      if (kernel_.cycles.innermost[i] != graph::kNoCycle) continue;
      for (std::uint32_t at = block.first; at < block.end; ++at) {
        const sass::Instruction& each = kernel_.instructions[at];
        if (!each.from || weight_as_translation(counts_.instruction(*each.from), each.opcode) == 0)
          continue;
        if (const auto entries = counts_.loop_entries(*each.from))
          prefer_at_most(program, i, *entries);
        break;
      }
    }
  }

  void prefer_at_most(LinearProgram& program, int unknown, double lanes) const {
    program.require(
        {{unknown, 1}, {program.add_unknown(0), 1}, {program.add_unknown(kLimitWeight), -1}},
        lanes / counts_.threads());
  }

  // Warps are not conserved, since they split. A block has as many lanes to a warp as the PTX that
  // its count agrees with, or else as the block that most of its lanes come from.
  void find_warps() {
    std::vector<Evidence> best(flows_.size());
    for (const auto& [copies, said] : evidence_) {
      double solved = 0;
      for (const auto& [block, times] : copies) solved += times * flows_[block].lanes;
      if (said.warps == 0) continue;
      const bool agrees = std::abs(solved - said.lanes) <= 0.05 * said.lanes;
      const double weight = said.weight * (agrees ? 1 : 1e-3);
      for (const auto& [block, times] : copies) {
        if (weight > best[block].weight) best[block] = {said.lanes, said.warps, weight};
      }
    }
    std::vector<Evidence> inherited(flows_.size(), {counts_.threads(), counts_.warps(), 0});
    for (std::uint32_t i = 0; i < flows_.size(); ++i) {
      const Evidence own = best[i].weight > 0 ? best[i] : inherited[i];
      flows_[i].warps = flows_[i].lanes * own.warps / own.lanes;
      const auto pass_on = [&](std::uint32_t next, double lanes) {
        if (lanes > inherited[next].weight) inherited[next] = {own.lanes, own.warps, lanes};
      };
      const sass::Block& block = kernel_.blocks[i];
      for (std::size_t k = 0; k < block.successors.size(); ++k)
        pass_on(block.successors[k], flows_[i].edges[k]);
      for (const std::uint32_t callee : block.callees) pass_on(callee, flows_[i].lanes);
    }
  }

  const sass::Kernel& kernel_;
  const PtxCounts& counts_;
  std::vector<std::pair<Copies, Evidence>> evidence_;
  std::vector<BlockFlow> flows_;
};

}  // namespace

PtxCounts::PtxCounts(const ptx::Module& module, const profile::KernelProfile& kernel)
    : module_(module), functions_(module.functions.size()), loops_(functions_.size()) {
  for (const engine::FunctionCounts& counts : kernel.functions) {
    functions_.at(counts.function) = &counts;
    graph::Graph taken(std::max<std::size_t>(counts.blocks.size(), 1));
    for (const engine::EdgeCounts& edge : counts.edges) taken.at(edge.from).push_back(edge.to);
    loops_[counts.function] = graph::find_cycles(taken);
  }
  for (const profile::LaunchShape& shape : kernel.shapes) {
    const double block = shape.block.count();
    threads_ += shape.threads;
    warps_ += shape.threads / block * divide_up(shape.block.count(), kWarpSize);
  }
}

const engine::InstructionCounts& PtxCounts::at(std::optional<ptx::Place> place) const {
  static constexpr engine::InstructionCounts kZeros;
  if (!place || functions_[place->function] == nullptr) return kZeros;
  return functions_[place->function]->blocks[place->block].instructions[place->instruction];
}

std::optional<double> PtxCounts::loop_exits(std::optional<ptx::Place> branch) const {
  if (at(branch).lanes == 0 || !instruction(*branch).guard ||
      instruction(*branch).opcode != ptx::Opcode::bra)
    return std::nullopt;
  for (const engine::EdgeCounts& edge : functions_[branch->function]->edges) {
    if (edge.from == branch->block && is_back_edge(loops_[branch->function], edge.from, edge.to))
      return static_cast<double>(at(branch).lanes - edge.lanes);
  }
  return std::nullopt;
}

std::optional<double> PtxCounts::loop_entries(ptx::Place place) const {
  if (at(place).lanes == 0) return std::nullopt;
  const graph::CycleNest& nest = loops_[place.function];
  graph::CycleId loop = nest.innermost[place.block];
  if (loop == graph::kNoCycle) return std::nullopt;
  while (nest.cycles[loop].parent != graph::kNoCycle) loop = nest.cycles[loop].parent;
  if (nest.cycles[loop].header == 0) return std::nullopt;  // calls enter it, by no edge
  double lanes = 0;
  for (const engine::EdgeCounts& edge : functions_[place.function]->edges) {
    if (nest.contains(loop, edge.to) && !nest.contains(loop, edge.from)) lanes += edge.lanes;
  }
  return lanes;
}

std::string PtxCounts::digest() const {
  std::string text = fmt::format("{} {}", threads_, warps_);
  const auto out = std::back_inserter(text);
  for (const engine::FunctionCounts* function : functions_) {
    if (function == nullptr) continue;
    fmt::format_to(out, ";{}", function->function);
    for (const engine::EdgeCounts& edge : function->edges)
      fmt::format_to(out, " {}>{}:{}", edge.from, edge.to, edge.lanes);
    for (const engine::BlockCounts& block : function->blocks) {
      for (const engine::InstructionCounts& counts : block.instructions)
        fmt::format_to(out, " {}/{}", counts.lanes, counts.warps);
    }
  }
  return toolchain::digest(text);
}

std::vector<BlockFlow> solve_flow(const sass::Kernel& kernel, const PtxCounts& counts) {
  return FlowSolver(kernel, counts).solve();
}

std::shared_ptr<const std::vector<BlockFlow>> solve_flow_once(const sass::Compiled& code,
                                                              const PtxCounts& counts) {
  static Memo<std::vector<BlockFlow>> memo(sass::kRememberedInstructions);
  return memo.get(
      code.key + counts.digest(), [&] { return solve_flow(code.kernel, counts); },
      [&](auto&) { return code.kernel.instructions.size(); });
}

}  // namespace lanewise::model
