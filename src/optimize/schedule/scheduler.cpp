#include "optimize/schedule/scheduler.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "analysis/contraction.hpp"
#include "graph/reachable.hpp"
#include "ptx/opcodes.hpp"
#include "ptx/predicates.hpp"
#include "transform/builder.hpp"

namespace lanewise::optimize {
namespace {

using ptx::Instruction;
using ptx::kNone;
using ptx::Opcode;
using transform::Block;

constexpr int kMostLevels = 3;
constexpr std::size_t kMostCompanions = 24;  // that rise with a load, to make its address
constexpr double kDeadZone = 0.05;           // around kStay, so that staying is easy to hit

bool is_movable(const Instruction& instruction) {
  return is_plain_access(instruction) && instruction.space != ptx::Space::param &&
         instruction.space != ptx::Space::constant;
}

// An instruction with all that it depends on in its block, in order, if those can leave the block.
std::vector<std::uint32_t> slice_of(const ptx::Function& kernel, std::span<const Instruction> code,
                                    const Dependences& dependences, std::uint32_t load) {
  std::size_t size = 0;
  bool is_held = false;
  const std::set<std::uint32_t> slice =
      graph::reachable(dependences, {load}, [&](std::uint32_t at) {
        const ptx::Effects effects = ptx::effects_of(code[at]);
        is_held |= is_wall(kernel, code[at]) || effects.writes_memory || effects.reads_carry ||
                   effects.writes_carry || analysis::is_product(code[at]) ||
                   analysis::is_sum(code[at]) || ++size > kMostCompanions;
        return !is_held;
      });
  if (is_held) return {};
  return {slice.begin(), slice.end()};
}

}  // namespace

// One genome being carried out.
class Scheduler::Motion {
 public:
  struct Wish {
    int levels = 0;    // to sink, or if negative to rise
    double shift = 0;  // within the block where it ends up: -1 is to its start, and 1 to its end
  };

  explicit Motion(const Scheduler& scheduler)
      : flow(scheduler.flow_), wishes(flow.blocks.size()), scheduler_(scheduler) {
    for (BlockId id = 0; id < flow.blocks.size(); ++id)
      wishes[id].resize(flow.blocks[id].code.size());
  }

  void run() {
    for (auto id = scheduler_.order_.rbegin(); id != scheduler_.order_.rend(); ++id) raise(*id);
    for (const BlockId id : scheduler_.order_) lower(id);
    for (const BlockId id : scheduler_.order_) reorder(id);
  }

  transform::Flow flow;
  std::vector<std::vector<Wish>> wishes;

 private:
  Dependences dependences_of(BlockId id) const {
    return find_dependences(scheduler_.kernel_, flow.blocks[id].code, scheduler_.aliases_,
                            scheduler_.may_race_);
  }

  bool is_live(BlockId id, RegisterId reg) const {
    return std::ranges::binary_search(scheduler_.live_[id], reg) || newly_live_.contains({id, reg});
  }

  void remove(BlockId id, const std::vector<bool>& gone) {
    std::vector<Instruction> code;
    std::vector<Wish> kept;
    for (std::size_t at = 0; at < gone.size(); ++at) {
      if (gone[at]) continue;
      code.push_back(std::move(flow.blocks[id].code[at]));
      kept.push_back(wishes[id][at]);
    }
    flow.blocks[id].code = std::move(code);
    wishes[id] = std::move(kept);
  }

  // Threads that go the other way may compute what they never read, but load nothing.
  bool needs_guard(const Instruction& instruction, BlockId other) const {
    const bool may_fault = is_plain_access(instruction) && instruction.space != ptx::Space::param;
    return may_fault ||
           std::ranges::any_of(ptx::registers_written(instruction), [&](RegisterId reg) {
             return reg < scheduler_.writes_.size() &&
                    (scheduler_.writes_[reg] > 1 || is_live(other, reg));
           });
  }

  void append(BlockId parent, BlockId child, Instruction instruction, Wish wish) {
    Block& block = flow.blocks[parent];
    const std::size_t first = block.code.size();
    const bool is_taken = block.next[0] == child;
    if (block.end == Block::End::branch && needs_guard(instruction, block.next[is_taken ? 1 : 0])) {
      ptx::Guard way{block.last.guard.predicate, block.last.guard.negated == is_taken};
      if (instruction.guard) {
        way = {transform::Builder(flow, parent, instruction)
                   .both(transform::register_operand(way.predicate, way.negated),
                         transform::guard_of(instruction))
                   .id};
      }
      instruction.guard = way;
    }
    block.code.push_back(std::move(instruction));
    for (const Instruction& added : std::span(block.code).subspan(first)) {
      for (const RegisterId reg : ptx::registers_written(added)) newly_live_.emplace(child, reg);
    }
    wishes[parent].resize(block.code.size());
    wishes[parent].back() = wish;
  }

  void raise(BlockId id) {
    const BlockId parent = scheduler_.parent_[id];
    if (parent == kNone ||
        std::ranges::none_of(wishes[id], [](Wish wish) { return wish.levels < 0; }))
      return;
    const std::vector<Instruction>& code = flow.blocks[id].code;
    const Dependences dependences = dependences_of(id);
    const auto spoils_branch = [&](std::uint32_t at) {
      return std::ranges::count(ptx::registers_written(code[at]),
                                flow.blocks[parent].last.guard.predicate) != 0;
    };
    std::vector<bool> rises(code.size());
    for (std::uint32_t at = 0; at < code.size(); ++at) {
      if (wishes[id][at].levels >= 0) continue;
      const std::vector<std::uint32_t> slice = slice_of(scheduler_.kernel_, code, dependences, at);
      if (std::ranges::any_of(slice, spoils_branch)) continue;
      for (const std::uint32_t member : slice) rises[member] = true;
    }
    for (std::uint32_t at = 0; at < code.size(); ++at) {
      const auto [levels, shift] = wishes[id][at];
      if (rises[at])
        append(parent, id, code[at], {std::min(levels + 1, 0), levels < 0 ? shift : 0});
    }
    remove(id, rises);
  }

  // The successors that need their own copy of an instruction; none if one cannot have it.
  std::vector<BlockId> heirs_of(BlockId id, const Instruction& access) const {
    const Block& block = flow.blocks[id];
    const std::vector<RegisterId> results = ptx::registers_written(access);
    if (std::ranges::count(results, block.last.guard.predicate) != 0) return {};
    std::vector<BlockId> heirs;
    for (const BlockId next : block.next) {
      if (access.opcode != Opcode::st &&
          std::ranges::none_of(results, [&](RegisterId reg) { return is_live(next, reg); }))
        continue;
      if (scheduler_.parent_[next] != id) return {};
      heirs.push_back(next);
    }
    return heirs;
  }

  void lower(BlockId id) {
    if (std::ranges::none_of(wishes[id], [](Wish wish) { return wish.levels > 0; })) return;
    const std::vector<Instruction>& code = flow.blocks[id].code;
    const Dependences dependences = dependences_of(id);
    std::vector<bool> sinks(code.size());
    std::vector<bool> is_needed(code.size());
    for (std::uint32_t at = code.size(); at-- > 0;) {
      const auto [levels, shift] = wishes[id][at];
      for (const BlockId heir :
           levels > 0 && !is_needed[at] ? heirs_of(id, code[at]) : std::vector<BlockId>{}) {
        sinks[at] = true;
        for (const RegisterId reg : ptx::registers_read(code[at])) newly_live_.emplace(heir, reg);
        flow.blocks[heir].code.insert(flow.blocks[heir].code.begin(), code[at]);
        wishes[heir].insert(wishes[heir].begin(), {levels - 1, shift});
      }
      // What stays holds back all that it depends on, and so does what that holds back.
      if (sinks[at]) continue;
      for (const std::uint32_t before : dependences[at]) is_needed[before] = true;
    }
    remove(id, sinks);
  }

  void reorder(BlockId id) {
    if (std::ranges::none_of(wishes[id], [](Wish wish) { return wish.shift != 0; })) return;
    const Dependences dependences = dependences_of(id);
    const std::vector<Span> spans = find_spans(dependences);
    std::vector<double> positions(spans.size());
    for (std::uint32_t at = 0; at < spans.size(); ++at) {
      const double shift = wishes[id][at].shift;
      positions[at] = at + shift * (shift < 0 ? at + 1.0 : spans[at].latest - at + 0.5);
    }
    std::vector<Instruction> code;
    for (const std::uint32_t at : list_schedule(dependences, std::move(positions)))
      code.push_back(std::move(flow.blocks[id].code[at]));
    flow.blocks[id].code = std::move(code);
  }

  const Scheduler& scheduler_;
  std::set<std::pair<BlockId, RegisterId>> newly_live_;
};

Scheduler::Scheduler(const ptx::Module& module, const ptx::Function& kernel,
                     const analysis::NoAlias& assertion, const Races* races)
    : kernel_(kernel),
      aliases_(module, kernel, assertion),
      may_race_(races != nullptr),
      flow_(module, kernel),
      parent_(flow_.blocks.size(), kNone),
      writes_(kernel.registers.size()) {
  flow_.merge_returns();
  const graph::Graph successors = flow_.graph();
  const graph::Graph predecessors = graph::reversed(successors);
  order_ = graph::reverse_postorder(successors);
  live_ = flow_.live_in(predecessors);
  for (const BlockId id : order_) {
    const std::vector<Instruction>& code = flow_.blocks[id].code;
    for (std::uint32_t at = 0; at < code.size(); ++at) {
      for (const RegisterId reg : ptx::registers_written(code[at])) ++writes_[reg];
      const bool takes_nc = code[at].opcode == Opcode::ld && code[at].space == ptx::Space::global &&
                            code[at].modifiers.size() == (code[at].vector_width() > 1 ? 1U : 0U);
      if (assertion.holds && takes_nc && aliases_.is_never_written(id, at))
        read_only_.emplace_back(id, at);
    }
    if (id == 0 || id == flow_.exit() || predecessors[id].size() != 1) continue;
    const BlockId from = predecessors[id][0];
    const Block& above = flow_.blocks[from];
    if (above.end != Block::End::table && above.next.size() == successors[from].size() &&
        (races == nullptr || races->around_branch(from).empty()))
      parent_[id] = from;
  }
  for (const BlockId id : order_) find_mobilities(id);
}

void Scheduler::find_mobilities(BlockId id) {
  const Block& block = flow_.blocks[id];
  if (std::ranges::none_of(block.code, is_movable)) return;
  const Dependences dependences = find_dependences(kernel_, block.code, aliases_, may_race_);
  const std::vector<Span> spans = find_spans(dependences);
  int above = 0;
  for (BlockId up = parent_[id]; up != kNone && above < kMostLevels; up = parent_[up]) ++above;
  const auto depth_below = [&](const auto& self, BlockId from, int most) -> int {
    int depth = 0;
    for (const BlockId next : flow_.blocks[from].next) {
      if (most > 0 && parent_[next] == from)
        depth = std::max(depth, 1 + self(self, next, most - 1));
    }
    return depth;
  };
  const int below = depth_below(depth_below, id, kMostLevels);
  for (std::uint32_t at = 0; at < block.code.size(); ++at) {
    if (!is_movable(block.code[at])) continue;
    Mobility mobility{id, at, spans[at]};
    if (!slice_of(kernel_, block.code, dependences, at).empty()) mobility.rise = above;
    if (spans[at].latest + 1 == block.code.size()) mobility.sink = below;
    if (spans[at].earliest < spans[at].latest || mobility.rise > 0 || mobility.sink > 0)
      mobilities_.push_back(mobility);
  }
}

// Each side of a gene's range is cut into equal parts: its own block, then each further one.
ptx::Function Scheduler::decode(const Genome& genome, bool read_only) const {
  Motion motion(*this);
  for (std::size_t gene = 0; gene < mobilities_.size(); ++gene) {
    const Mobility& mobility = mobilities_[gene];
    const double reach = (std::abs(genome[gene] - kStay) - kDeadZone) / (kStay - kDeadZone);
    if (reach <= 0) continue;
    const int direction = genome[gene] < kStay ? -1 : 1;
    const int most = direction < 0 ? mobility.rise : mobility.sink;
    const int levels = std::min(static_cast<int>(reach * (most + 1)), most);
    motion.wishes[mobility.block][mobility.index] = {direction * levels,
                                                     direction * (reach * (most + 1) - levels)};
  }
  for (const auto& [id, at] : read_only ? read_only_ : decltype(read_only_){}) {
    Instruction& load = motion.flow.blocks[id].code[at];
    load.modifiers.insert(load.modifiers.begin(), ptx::Modifier::nc);
    load.word_order = {.modifiers_before_space = 0};
  }
  motion.run();
  return motion.flow.to_function();
}

// A block's loads share the instructions that each could pass.
Genome Scheduler::balanced() const {
  const auto is_load = [&](const Mobility& mobility) {
    return flow_.blocks[mobility.block].code[mobility.index].opcode != Opcode::st;
  };
  std::map<BlockId, double> loads;
  for (const Mobility& mobility : mobilities_) loads[mobility.block] += is_load(mobility) ? 1 : 0;
  Genome genome;
  for (const Mobility& mobility : mobilities_) {
    const double independent = mobility.span.latest - mobility.span.earliest;
    const double distance = is_load(mobility) ? 1 + independent / loads[mobility.block] : 0;
    const double reach = std::min(distance / (mobility.index + 1), 0.999) / (mobility.rise + 1);
    genome.push_back(kStay - (reach > 0 ? kDeadZone + reach * (kStay - kDeadZone) : 0));
  }
  return genome;
}

Genome Scheduler::translate(const Genome& genome, const Scheduler& from) const {
  std::map<std::pair<BlockId, std::uint32_t>, double> genes;
  for (std::size_t gene = 0; gene < from.mobilities_.size(); ++gene)
    genes[{from.mobilities_[gene].block, from.mobilities_[gene].index}] = genome[gene];
  Genome result;
  for (const Mobility& mobility : mobilities_)
    result.push_back(genes.try_emplace({mobility.block, mobility.index}, kStay).first->second);
  return result;
}

}  // namespace lanewise::optimize
