#include "regroup/grouping/collector.hpp"

#include <algorithm>
#include <array>

#include "graph/cycles.hpp"
#include "graph/dominators.hpp"
#include "ptx/control_flow.hpp"
#include "ptx/costs.hpp"

namespace lanewise::regroup {
namespace {

using engine::kWarpSize;

constexpr std::size_t kMaxColumns = 32;

struct Candidate {
  Column column;
  std::uint64_t lanes = 0;
};

// Within one trip round a reducible cycle, a thread runs a block no more often than one that
// dominates it. So if their totals are equal, so is each thread's count.
void add_candidates(const ptx::Module& module, const engine::FunctionCounts& counts,
                    std::uint64_t threads, std::vector<Candidate>& candidates) {
  const ptx::Function& function = module.functions[counts.function];
  const graph::Graph flow = ptx::successors(module, function);
  const std::vector<graph::Node> dominators = graph::immediate_dominators(flow);
  const graph::CycleNest nest = graph::find_cycles(flow);
  const bool is_reducible = std::ranges::all_of(nest.cycles, &graph::Cycle::reducible);
  std::vector<std::size_t> candidate_of(flow.size(), ptx::kNone);
  for (const ptx::BlockId block : graph::reverse_postorder(flow)) {
    const auto& instructions = function.blocks[block].instructions;
    const std::uint64_t lanes = counts.blocks[block].lanes;
    const graph::CycleId cycle = nest.innermost[block];
    const bool all_run_it_once = function.is_kernel && cycle == graph::kNoCycle && lanes == threads;
    if (lanes == 0 || instructions.empty() || all_run_it_once) continue;

    graph::Node above = dominators[block];
    while (above != graph::kNoNode && nest.innermost[above] != cycle) above = dominators[above];
    if (is_reducible && above != graph::kNoNode && counts.blocks[above].lanes == lanes) {
      candidate_of[block] = candidate_of[above];
    }
    if (candidate_of[block] == ptx::kNone) {
      candidate_of[block] = candidates.size();
      candidates.push_back({{{counts.function, block}}, lanes});
    }
    for (const auto& code : instructions)
      candidates[candidate_of[block]].column.cost += ptx::Costs().of(code);
  }
}

constexpr std::array<std::uint32_t, kWarpSize> kLaneBits = [] {
  std::array<std::uint32_t, kWarpSize> bits{};
  for (unsigned lane = 0; lane < kWarpSize; ++lane) bits[lane] = 1U << lane;
  return bits;
}();

}  // namespace

class Collector::Follower final : public engine::BlockListener {
 public:
  Follower(Collector& owner, std::uint64_t block)
      : BlockListener(engine::events::kRuns),
        owner_(owner),
        block_(block),
        width_(owner.columns_.size()),
        tallies_((owner.shape_.block.count() + kWarpSize - 1) / kWarpSize * width_) {}

  void on_run(const engine::RunEvent& run) override {
    const std::uint32_t column = owner_.column_of_[run.place.function][run.place.block];
    const engine::LaneMask lanes = run.lanes;
    if (!run.starts_block || column == ptx::kNone) return;
    auto& tally = tallies_[run.warp * width_ + column];
    for (unsigned lane = 0; lane < kWarpSize; ++lane) tally[lane] += (lanes & kLaneBits[lane]) != 0;
  }

  void on_end() override {
    const std::size_t threads = owner_.shape_.block.count();
    std::uint32_t* out = owner_.counts_.data() + block_ * threads * width_;
    for (std::size_t thread = 0; thread < threads; ++thread) {
      for (std::size_t column = 0; column < width_; ++column) {
        *out++ = tallies_[thread / kWarpSize * width_ + column][thread % kWarpSize];
      }
    }
  }

 private:
  Collector& owner_;
  std::uint64_t block_;
  std::size_t width_;
  std::vector<std::array<std::uint32_t, kWarpSize>> tallies_;  // by warp and column
};

Collector::Collector(const ptx::Module& module, std::span<const engine::FunctionCounts> counts,
                     const Shape& shape)
    : shape_(shape) {
  std::vector<Candidate> candidates;
  for (const engine::FunctionCounts& function : counts) {
    add_candidates(module, function, shape.threads(), candidates);
  }
  std::ranges::stable_sort(candidates, std::greater{},
                           [](const Candidate& c) { return c.column.cost * c.lanes; });
  candidates.resize(std::min(candidates.size(), kMaxColumns));
  for (const ptx::Function& function : module.functions) {
    column_of_.emplace_back(function.blocks.size(), ptx::kNone);
  }
  for (const Candidate& candidate : candidates) {
    column_of_[candidate.column.block.function][candidate.column.block.block] = columns_.size();
    columns_.push_back(candidate.column);
  }
  counts_.resize(shape.threads() * columns_.size());
}

std::unique_ptr<engine::BlockListener> Collector::on_block_start(std::uint64_t block) {
  return columns_.empty() ? nullptr : std::make_unique<Follower>(*this, block);
}

BlockVectors Collector::finish() && { return {columns_, std::move(counts_), shape_.threads()}; }

}  // namespace lanewise::regroup
