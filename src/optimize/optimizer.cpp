#include "optimize/optimizer.hpp"

#include <algorithm>
#include <limits>

#include "model/predict.hpp"
#include "optimize/contraction.hpp"
#include "optimize/fuse/fuse.hpp"
#include "optimize/judge.hpp"
#include "optimize/limits.hpp"
#include "optimize/order.hpp"
#include "optimize/races.hpp"
#include "optimize/uniform.hpp"
#include "ptx/predicates.hpp"
#include "ptx/printer.hpp"
#include "ptx/verifier.hpp"

namespace lanewise::optimize {
namespace {

// A trial compiles the kernel, which takes about as long as this many more instructions would.
constexpr std::size_t kTrialOverhead = 400;
constexpr std::size_t kInstructionsToCompile = 20'000;

unsigned default_trials(const ptx::Function& kernel) {
  return std::max<std::size_t>(
      kInstructionsToCompile / (kTrialOverhead + count_instructions(kernel)), 1);
}

const ptx::Instruction* branch_of(const ptx::BasicBlock& block) {
  const bool has_one =
      !block.instructions.empty() && ptx::is_conditional_branch(block.instructions.back());
  return has_one ? &block.instructions.back() : nullptr;
}

// The folder may differ between two builds.
std::string line_of(const ptx::Module& module, const ptx::Function& kernel,
                    const ptx::Instruction& branch) {
  const Location where = source_locations(module, kernel, branch).front();
  return to_string({std::filesystem::path(where.file).filename(), where.line});
}

// The replayed launches are only some, so the figures of all launches change in proportion.
model::Prediction scaled(const model::Prediction& all, const model::Prediction& before,
                         model::Prediction after) {
  using model::Prediction;
  for (double Prediction::* figure :
       {&Prediction::time_us, &Prediction::energy_uj, &Prediction::machine_instructions,
        &Prediction::flops, &Prediction::l2_bytes, &Prediction::dram_bytes}) {
    if (before.*figure > 0) after.*figure *= all.*figure / before.*figure;
  }
  after.launches = all.launches;
  return after;
}

class Optimizer {
 public:
  Optimizer(const Judge& judge, const Evidence& evidence, const Options& options,
            KernelResult& result)
      : judge_(judge),
        evidence_(evidence),
        options_(options),
        result_(result),
        best_(judge.original()),
        price_(*result.before),
        pinned_(with_explicit_rounding(judge.module(), judge.kernel())),
        order_dependence_(can_replay() ? ""
                                       : with_no_launch(find_order_dependence(judge.module()))),
        warps_keep_order_(!order_dependence_.empty() &&
                          warps_keep_their_order(judge.module(), judge.original())) {}

  // The best version, if it is not the original.
  std::optional<ptx::Function> run() {
    if (options_.fuse) fuse_branches();
    if (options_.uniform) mark_branches();
    if (options_.schedule) search_schedules();
    result_.after = price_;
    return changed_ ? std::optional(std::move(best_)) : std::nullopt;
  }

 private:
  Location place_of(const ptx::Instruction& instruction) const {
    return source_locations(judge_.module(), judge_.original(), instruction).front();
  }

  // Empty if the branch of this block is one to try.
  std::string why_not_divergent(ptx::BlockId block, const std::vector<bool>& may_diverge) const {
    if (!may_diverge[block]) return "it is uniform";
    const ptx::Instruction& branch = *branch_of(judge_.original().blocks[block]);
    if (evidence_.counts != nullptr && !evidence_.counts->functions.empty()) {
      const engine::InstructionCounts& counts =
          evidence_.counts->functions.front().blocks[block].instructions.back();
      return counts.warps == 0 ? "it never ran" : counts.divergent == 0 ? "it never diverged" : "";
    }
    const bool diverged =
        !evidence_.diverged_at ||
        evidence_.diverged_at->contains(line_of(judge_.module(), judge_.original(), branch));
    return diverged ? "" : "it never diverged in the profile";
  }

  std::optional<model::Prediction> try_to_price(const ptx::Function& version) const {
    return judge_.price_if_it_fits(version, *result_.before);
  }

  bool can_replay() const { return !judge_.references().empty(); }

  static std::string with_no_launch(const std::string& doubt) {
    return doubt.empty() ? "" : doubt + ", and there is no launch to replay";
  }

  // With no launch, only a proof keeps out what a replay would drop.
  std::string why_not_fuse(ptx::BlockId head, std::optional<Races>& races) const {
    if (warps_keep_order_ && rejoins_without_effects(judge_.module(), judge_.original(), head))
      return "";
    if (!order_dependence_.empty() || can_replay() || options_.race_free) return order_dependence_;
    if (!races) races.emplace(judge_.module(), judge_.kernel());
    return with_no_launch(races->between_arms(head));
  }

  void fuse_branches() {
    const std::vector<bool> may_diverge = find_divergent_branches(judge_.module(), judge_.kernel());
    std::vector<bool> diverges(best_.blocks.size());
    for (ptx::BlockId id = 0; id < best_.blocks.size(); ++id) {
      const ptx::Instruction* branch = branch_of(best_.blocks[id]);
      if (branch == nullptr) continue;
      std::string reason = why_not_divergent(id, may_diverge);
      diverges[id] = reason.empty();
      if (!diverges[id])
        result_.branches.push_back({place_of(*branch), branch->line, false, false, reason});
    }

    std::vector<model::Prediction> prices;
    std::optional<Races> races;
    const FuseRequest request{diverges,
                              judge_.costs(),
                              options_.trials.value_or(default_trials(best_)),
                              price_.time_us,
                              [&](const ptx::Function& version) {
                                const auto price = try_to_price(version);
                                return price ? prices.emplace_back(*price).time_us
                                             : std::numeric_limits<double>::infinity();
                              },
                              kLeastGain,
                              [&](ptx::BlockId head) { return why_not_fuse(head, races); }};
    Fused fused = fuse(judge_.module(), pinned_, request);
    if (fused.kernel) drop_if_results_may_change(fused);
    if (fused.kernel) {
      best_ = std::move(*fused.kernel);
      price_ = *std::ranges::find(prices, fused.time, &model::Prediction::time_us);
      changed_ = true;
    }
    for (const BranchOutcome& outcome : fused.branches)
      result_.branches.push_back(describe(outcome));
    std::ranges::stable_sort(result_.branches, {}, &BranchResult::ptx_line);
  }

  void drop_if_results_may_change(Fused& fused) const {
    std::string reason = judge_.find_change_of_rounding(pinned_);
    if (reason.empty() && !judge_.rounds_alike(*fused.kernel))
      reason = "ptxas would contract other quotients and adds";
    if (warps_keep_order_ && !warps_keep_their_order(judge_.module(), *fused.kernel))
      reason = order_dependence_;
    if (reason.empty()) return;
    fused.kernel.reset();
    for (BranchOutcome& outcome : fused.branches) {
      if (outcome.fused) outcome = {outcome.branch, false, reason};
    }
  }

  BranchResult describe(const BranchOutcome& outcome) const {
    BranchResult branch{place_of(outcome.branch), outcome.branch.line, true, outcome.fused,
                        outcome.reason};
    if (outcome.ratio) branch.speed_up = 1 / *outcome.ratio;
    branch.judged_with = outcome.judged_with;
    for (const MeldedRow& row : outcome.rows) {
      AlignedLine& line = branch.alignment.emplace_back(AlignedLine{.selects = row.selects});
      for (const int side : {0, 1}) {
        if (!row.instructions[side]) continue;
        line.text[side] = ptx::print(judge_.module(), best_, *row.instructions[side]);
        line.where[side] = place_of(*row.instructions[side]);
      }
    }
    return branch;
  }

  void mark_branches() {
    if (!can_replay() && exchanges_between_lanes(judge_.module())) return;
    ptx::Function marked = best_;
    result_.uniform_branches =
        mark_uniform(marked, find_divergent_branches(*judge_.module_with(best_), judge_.kernel()));
    if (result_.uniform_branches == 0) return;
    const std::optional<model::Prediction> price = try_to_price(marked);
    if (!price || price->time_us > price_.time_us * (1 - kLeastGain) ||
        !judge_.rounds_alike(marked))
      return;
    result_.uniform_speed_up = price_.time_us / price->time_us;
    best_ = std::move(marked);
    price_ = *price;
    changed_ = result_.marked_uniform = true;
  }

  void search_schedules() {
    result_.not_searched =
        order_dependence_.empty() ? judge_.find_change_of_rounding(pinned_) : order_dependence_;
    if (!result_.not_searched.empty()) return;
    const bool is_pinned = std::ranges::any_of(result_.branches, &BranchResult::fused);
    const ptx::Function start =
        is_pinned ? best_ : with_explicit_rounding(*judge_.module_with(best_), judge_.kernel());
    Scheduled scheduled = schedule(judge_, start, price_, *options_.schedule);
    result_.search = std::move(scheduled.report);
    if (!scheduled.kernel) return;
    best_ = std::move(*scheduled.kernel);
    price_ = judge_.price(best_);
    changed_ = true;
  }

  const Judge& judge_;
  const Evidence& evidence_;
  const Options& options_;
  KernelResult& result_;
  ptx::Function best_;
  model::Prediction price_;             // of `best_`
  const ptx::Function pinned_;          // the original, with its rounding written out
  const std::string order_dependence_;  // why code may not move freely
  const bool warps_keep_order_;         // so that arms with no effects may still be fused
  bool changed_ = false;
};

void take_back(KernelResult& result) {
  result.after = result.before;
  result.marked_uniform = false;
  result.uniform_speed_up = 1;
  if (result.search && result.check.rejects()) result.search.reset();
  for (BranchResult& branch : result.branches) {
    if (!branch.fused) continue;
    branch.fused = false;
    branch.reason = "the check rejected the rewritten kernel";
  }
}

}  // namespace

std::optional<std::set<std::string>> diverged_lines(const profile::Profile& profile,
                                                    const ptx::Module& module,
                                                    ptx::FunctionId kernel) {
  std::optional<std::set<std::string>> lines;
  const ptx::Function& here = module.functions[kernel];
  for (const profile::KernelProfile& counted : profile.kernels) {
    if (counted.name != here.name || counted.functions.empty()) continue;
    const ptx::Module& other = profile.module_of(counted);
    const engine::FunctionCounts& counts = counted.functions.front();
    const ptx::Function& there = other.functions[counts.function];
    // Builds with the same blocks need no line information.
    const bool same_blocks = std::ranges::equal(
        here.blocks, there.blocks, [](const ptx::BasicBlock& a, const ptx::BasicBlock& b) {
          return a.instructions.size() == b.instructions.size();
        });
    if (!lines) lines.emplace();
    profile::for_each_executed(
        other, counts,
        [&](const ptx::Instruction& branch, const engine::InstructionCounts& ran,
            ptx::BlockId block, std::uint32_t index) {
          if (ran.divergent == 0) return;
          lines->insert(same_blocks ? line_of(module, here, here.blocks[block].instructions[index])
                                    : line_of(other, there, branch));
        });
  }
  return lines;
}

KernelResult optimize_kernel(ptx::Module& module, ptx::FunctionId kernel, Evidence evidence,
                             const model::Device& device, const Options& options) {
  KernelResult result{.name = module.functions[kernel].name};
  if (module.debug) {
    result.skipped = "it was built with -G, and so is not meant to be optimised";
    return result;
  }
  std::optional<Judge> judge;
  try {
    refuse_if_too_large(module, kernel);
    ptx::verify(module, module.functions[kernel]);
    judge.emplace(device, module, kernel, std::move(evidence.launches),
                  evidence.counts != nullptr ? evidence.counts->totals.launches : 0);
    result.before = judge->price(judge->original());
  } catch (const InputError& error) {
    result.skipped = error.what();
    result.could_not_be_judged = true;
    result.error_cause = error.cause();
    return result;
  }
  result.has_launch = !judge->references().empty();

  std::optional<ptx::Function> best;
  try {
    best = Optimizer(*judge, evidence, options, result).run();
    result.check = judge->check(best ? *best : judge->original());
  } catch (const RewriteFault& fault) {
    result.check = {Verdict::mismatch, std::string("it faults: ") + fault.what()};
  }
  result.changed = best && !result.check.rejects();
  if (!result.changed) take_back(result);

  if (evidence.counts != nullptr && (evidence.counts->totals.launches > 1 || !result.has_launch)) {
    const model::Prediction all = model::predict(device, module, *evidence.counts);
    if (result.search)
      result.search->scale(
          {all.time_us / result.before->time_us, all.energy_uj / result.before->energy_uj});
    result.after = result.changed ? scaled(all, *result.before, *result.after) : all;
    result.before = all;
    result.has_launch = true;
  }
  if (result.changed) put_back(*judge, std::move(*best), module);
  return result;
}

}  // namespace lanewise::optimize
