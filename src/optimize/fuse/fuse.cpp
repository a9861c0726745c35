#include "optimize/fuse/fuse.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <map>
#include <set>

#include "optimize/fuse/reshape.hpp"

namespace lanewise::optimize {
namespace {

// The alignment cannot know what ptxas will fold or hoist, so the judge sees one that spares
// selects and one that merges nearly all it can.
constexpr std::array kSelectPrices{1.0, 0.25};

using Step = std::variant<Melding, Refusal>;

Step fuse_arms(Flow& flow, const Structure& structure, BlockId head, const Costs& costs,
               double select) {
  std::variant<Arms, Refusal> cut = cut_arms(flow, structure, head);
  if (auto* refusal = std::get_if<Refusal>(&cut)) return std::move(*refusal);
  const Arms& arms = std::get<Arms>(cut);
  const std::array<ItemsByBlock, 2> items = make_items(flow.module(), arms, costs);
  const Plan plan = make_plan(arms, items, select * costs.integer);
  if (plan.gain <= 0) return Refusal("its arms have too little in common");
  return meld(flow, arms, plan);
}

// A refusal leaves the flow as it was.
Step fuse_branch(Flow& flow, BlockId head, const Costs& costs, double select) {
  const Structure structure(flow);
  if (structure.successors[head].size() < 2) return Refusal(kOneArm);
  const bool is_table = flow.blocks[head].end == Block::End::table;
  if (!is_table && !shares_an_arm(flow, structure, head))
    return fuse_arms(flow, structure, head, costs, select);
  if (flow.blocks[head].next.size() > kMaxTableEntries)
    return fmt::format("its table has over {} entries", kMaxTableEntries);

  Flow reshaped = flow;
  Step result = Refusal(kOneArm);
  for (const BlockId branch : is_table ? lower_table(reshaped, structure, head)
                                       : std::vector{gather_branches(reshaped, structure, head)}) {
    Step step = is_table ? fuse_branch(reshaped, branch, costs, select)
                         : fuse_arms(reshaped, Structure(reshaped), branch, costs, select);
    if (std::holds_alternative<Melding>(step)) {
      result = std::move(step);  // the outermost, which shows the whole switch
    } else if (std::holds_alternative<Refusal>(result) && std::get<Refusal>(step) != kOneArm) {
      result = std::move(step);
    }
  }
  if (std::holds_alternative<Melding>(result)) flow = std::move(reshaped);
  return result;
}

bool is_open(const Block& block) {
  return block.diverges && (block.end == Block::End::branch || block.end == Block::End::table);
}

// Some branches fused in a copy of the best flow so far.
struct Trial {
  Flow flow;
  std::vector<std::pair<BlockId, Melding>> fused;
  double time = 0;

  // Enough to tell that another price of selects made no difference.
  std::tuple<std::size_t, std::size_t, std::size_t> outline() const {
    return {fused.size(), flow.registers.size(), flow.blocks.size()};
  }
};

class Fuser {
 public:
  Fuser(const ptx::Module& module, const ptx::Function& kernel, const FuseRequest& request)
      : kernel_(kernel),
        request_(request),
        best_(module, kernel),
        time_(request.time),
        trials_(request.trials) {
    for (BlockId id = 0; id < kernel.blocks.size(); ++id) {
      Block& block = best_.blocks[id];
      block.diverges = request.diverges[id];
      // The table behind a guard is a block of its own.
      if (block.end == Block::End::branch && block.next[0] > best_.exit())
        best_.blocks[block.next[0]].diverges = block.diverges;
    }
  }

  Fused run() {
    const Structure structure(best_);
    std::size_t promising = 0;
    for (const BlockId id : structure.order) {
      if (!is_open(best_.blocks[id])) continue;
      pending_.push_front(id);
      promising += may_have_two_arms(structure, id) ? 1 : 0;
    }
    const std::size_t trials = std::max(trials_, 1U);
    const std::size_t group = std::max<std::size_t>((promising + trials - 1) / trials, 1);
    const bool vary = promising * kSelectPrices.size() <= trials;
    while (!pending_.empty()) decide(group, vary);

    Fused result{.time = time_};
    for (auto& [id, outcome] : outcomes_) result.branches.push_back(std::move(outcome));
    if (std::ranges::any_of(result.branches, &BranchOutcome::fused))
      result.kernel = best_.to_function(kernel_);
    return result;
  }

 private:
  bool may_have_two_arms(const Structure& structure, BlockId head) const {
    const Block& block = best_.blocks[head];
    return block.end == Block::End::table || shares_an_arm(best_, structure, head) ||
           std::ranges::none_of(block.next, [&](BlockId entry) {
             return structure.blocks_of_arm(best_, head, entry).empty();
           });
  }

  BranchOutcome& outcome_of(BlockId head) {
    return outcomes_.try_emplace(head, BranchOutcome{best_.blocks[head].last}).first->second;
  }

  bool add(Trial& trial, BlockId head, double select) {
    Step step = fuse_branch(trial.flow, head, request_.costs, select);
    if (auto* melding = std::get_if<Melding>(&step)) {
      trial.fused.emplace_back(head, std::move(*melding));
      return true;
    }
    if (!outcome_of(head).ratio) outcome_of(head).reason = std::get<Refusal>(step);
    return false;
  }

  // A branch that did not pay alone may be a step on the way to fusing the one around it.
  std::vector<BlockId> rejected_inside(BlockId head) const {
    const Structure structure(best_);
    std::set<BlockId> inside;
    for (const BlockId entry : structure.successors[head]) {
      for (const BlockId id : structure.blocks_of_arm(best_, head, entry)) inside.insert(id);
    }
    std::vector<BlockId> heads;
    std::ranges::copy_if(rejected_, std::back_inserter(heads),
                         [&](BlockId id) { return inside.contains(id); });
    return heads;
  }

  std::vector<Trial> variants_of(BlockId head) {
    std::vector<std::vector<BlockId>> preludes{{}};
    if (auto inner = rejected_inside(head); !inner.empty()) preludes.push_back(std::move(inner));
    std::vector<Trial> trials;
    for (const std::vector<BlockId>& prelude : preludes) {
      for (const double select : kSelectPrices) {
        Trial trial{best_};
        for (const BlockId inner : prelude) add(trial, inner, select);
        if (add(trial, head, select) &&
            std::ranges::count(trials, trial.outline(), &Trial::outline) == 0)
          trials.push_back(std::move(trial));
      }
    }
    return trials;
  }

  BlockId take_pending() {
    const BlockId head = pending_.front();
    pending_.pop_front();
    return head;
  }

  std::vector<Trial> next_trials(std::size_t group, bool vary) {
    if (vary) return variants_of(take_pending());
    Trial trial{best_};
    // The last trial takes all that is left.
    while (!pending_.empty() && (trial.fused.size() < group || trials_ <= 1))
      add(trial, take_pending(), kSelectPrices[0]);
    std::vector<Trial> trials;
    if (!trial.fused.empty()) trials.push_back(std::move(trial));
    return trials;
  }

  void decide(std::size_t group, bool vary) {
    std::vector<Trial> trials = next_trials(group, vary);
    if (trials.empty()) return;
    if (trials_ == 0) {
      for (const auto& [head, melding] : trials.front().fused)
        outcome_of(head).reason = "the trials ran out before it; raise --trials";
      return;
    }
    if (trials.size() > trials_) trials.erase(trials.begin() + trials_, trials.end());
    trials_ -= trials.size();
    for (Trial& trial : trials) trial.time = request_.judge(trial.flow.to_function(kernel_));

    Trial& winner = *std::ranges::min_element(trials, {}, &Trial::time);
    const bool pays = winner.time < time_ * (1 - request_.least_gain);
    for (auto& [head, melding] : winner.fused) {
      BranchOutcome& outcome = outcome_of(head);
      if (!pays && outcome.ratio) continue;
      outcome.fused = pays;
      outcome.ratio = winner.time / time_;
      outcome.judged_with = winner.fused.size() - 1;
      outcome.reason = pays ? "" : "the fused machine code is not faster";
      if (!pays) {
        rejected_.push_back(head);
        continue;
      }
      outcome.rows = std::move(melding.rows);
      for (const BlockId merged : melding.merged_branches) pending_.push_front(merged);
    }
    if (!pays) return;
    best_ = std::move(winner.flow);
    time_ = winner.time;
    const Structure structure(best_);
    std::erase_if(pending_, [&](BlockId id) { return structure.rank[id] == kNone; });
    std::erase_if(rejected_, [&](BlockId id) { return !is_open(best_.blocks[id]); });
  }

  const ptx::Function& kernel_;
  const FuseRequest& request_;
  Flow best_;
  double time_;
  unsigned trials_;
  std::deque<BlockId> pending_;  // inner branches first
  std::vector<BlockId> rejected_;
  std::map<BlockId, BranchOutcome> outcomes_;
};

}  // namespace

Fused fuse(const ptx::Module& module, const ptx::Function& kernel, const FuseRequest& request) {
  return Fuser(module, kernel, request).run();
}

}  // namespace lanewise::optimize
