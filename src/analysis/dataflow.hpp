// Sparse forward data flow over a kernel and all that it calls: a fact for each SSA definition.
//
// Phis, guarded writes, arguments and results pass facts on, and a client's rule says what any
// other instruction makes. Facts only grow, so the work is the size of the code times their height.
#pragma once

#include <numeric>
#include <queue>
#include <utility>

#include "analysis/call_contexts.hpp"

namespace lanewise::analysis {

// Which values each value is copied into or computed from. The values are the contexts'
// definitions, then one for all that cannot be followed, then one for each cell that may be read
// unwritten.
struct ValueFlow {
  explicit ValueFlow(const CallContexts& contexts);

  // SSA leaves out the phis of a cell that may be unwritten, so such a use sees all of its writes.
  Node value_of(const CallContext& context, const Use& use) const;

  const Node unknown;
  graph::Graph users;
  std::vector<CallSite> computed_by;  // step 0 for a value that is a copy

 private:
  void add_step(const CallContexts& contexts, ContextId id, StepId step);
  void add_call(const CallContexts& contexts, const CallContext& caller, StepId step);

  std::map<std::pair<std::uint32_t, Cell>, Node> partly_written_;  // by the context's first value
};

// `Fact{}` is the least fact, and `add` joins another in.
template <class Fact>
class Dataflow {
 public:
  // rule(dataflow, context, step) is the fact of all that an instruction writes. `unknown` is that
  // of an argument or a result that cannot be followed.
  template <class Rule>
  Dataflow(const CallContexts& contexts, const Fact& unknown, const Rule& rule)
      : flow_(contexts), facts_(flow_.users.size()) {
    std::vector<bool> is_reached(facts_.size());
    std::fill(is_reached.begin() + flow_.unknown, is_reached.end(), true);
    facts_[flow_.unknown] = unknown;
    std::vector<bool> is_pending(facts_.size(), true);
    std::vector<Node> all(facts_.size());
    std::iota(all.begin(), all.end(), 0);
    std::priority_queue pending(std::greater{}, std::move(all));
    const auto grow = [&](Node value, const Fact& more) {
      const Fact before = facts_[value];
      facts_[value].add(more);
      const bool grew = !is_reached[value] || facts_[value] != before;
      is_reached[value] = true;
      return grew;
    };
    while (!pending.empty()) {
      const Node value = pending.top();
      pending.pop();
      is_pending[value] = false;
      if (const CallSite site = flow_.computed_by[value]; site.step != 0) {
        const CallContext& context = contexts.all[site.context];
        const Step& step = context.ssa.steps[site.step];
        const auto is_ready = [&](const Use& use) {
          return is_reached[flow_.value_of(context, use)];
        };
        if (!std::ranges::all_of(context.ssa.uses_of(step), is_ready) ||
            !grow(value, rule(*this, context, step)))
          continue;
      }
      if (!is_reached[value]) continue;
      for (const Node user : flow_.users[value]) {
        if ((flow_.computed_by[user].step == 0 && !grow(user, facts_[value])) || is_pending[user])
          continue;
        is_pending[user] = true;
        pending.push(user);
      }
    }
  }

  // Of a cell that the step reads.
  const Fact& read(const CallContext& context, const Step& step, Cell cell) const {
    return facts_[flow_.value_of(context, {cell, context.ssa.read_by(step, cell)})];
  }

 private:
  ValueFlow flow_;
  std::vector<Fact> facts_;
};

}  // namespace lanewise::analysis
