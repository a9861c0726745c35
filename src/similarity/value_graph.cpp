#include "similarity/value_graph.hpp"

#include <numeric>
#include <unordered_map>

namespace lanewise::similarity {
namespace {

using graph::Node;

// Builds SSA on demand, as Braun et al. do ("Simple and Efficient Construction of Static Single
// Assignment Form", CC 2013), with a work list for recursion and no removal of trivial joins.
class Builder {
 public:
  Builder(const FlowGraph& code, std::vector<std::vector<Value>>& inputs)
      : code_(code), inputs_(inputs), writers_(code.register_count) {
    graph::Graph edges;
    for (const FlowBlock& block : code.blocks) {
      edges.push_back(block.successors);
      for (const Operation& operation : block.operations) {
        for (const Register result : operation.writes) {
          writers_[result] = {writers_[result].count + 1, static_cast<Value>(inputs_.size())};
        }
        inputs_.emplace_back();
      }
    }
    predecessors_ = graph::reversed(edges);
  }

  void build() {
    Value value = 0;
    for (Node block = 0; block < code_.blocks.size(); ++block) {
      for (const Operation& operation : code_.blocks[block].operations) {
        add(block, operation, value++);
      }
    }
    while (!open_joins_.empty()) {
      const Join join = open_joins_.back();
      open_joins_.pop_back();
      for (const Node predecessor : predecessors_[join.block]) {
        const Value input = current(predecessor, join.reg).value;
        inputs_[join.value].push_back(input);
      }
    }
  }

 private:
  struct Writers {
    std::uint32_t count = 0;
    Value last = kNoValue;
  };

  struct Guard {
    Register predicate = kNoRegister;
    Value value = kNoValue;
    bool negated = false;

    bool operator==(const Guard&) const = default;
  };

  // After `@P0 MOV R0`, R0 is the old or the new value; but to a reader under @P0 it is the new.
  struct Contents {
    Value value = kNoValue;
    Guard guard;
    Value under_guard = kNoValue;
  };

  struct Join {
    Node block;
    Register reg;
    Value value;
  };

  static std::uint64_t key(Node block, Register reg) { return std::uint64_t{block} << 32 | reg; }

  Value join(std::vector<Value> values) {
    inputs_.push_back(std::move(values));
    return inputs_.size() - 1;
  }

  // What a register holds as far as the block has been read.
  Contents current(Node block, Register reg) {
    if (reg == kNoRegister) return {};
    if (writers_[reg].count <= 1) return {writers_[reg].last};
    const auto [entry, added] = contents_.try_emplace(key(block, reg));
    if (added) {
      entry->second.value = join({});
      open_joins_.push_back({block, reg, entry->second.value});
    }
    return entry->second;
  }

  void add(Node block, const Operation& operation, Value value) {
    const bool guarded = operation.guard != kNoRegister;
    const Guard guard{operation.guard, current(block, operation.guard).value,
                      operation.guard_negated};
    for (const Register reg : operation.reads) {
      const Contents read = current(block, reg);
      inputs_[value].push_back(guarded && read.guard == guard ? read.under_guard : read.value);
    }
    for (const Register reg : operation.writes) {
      if (writers_[reg].count <= 1) continue;
      Contents written{value};
      if (guarded) {
        const Contents old = current(block, reg);
        const Guard opposite{guard.predicate, guard.value, !guard.negated};
        written = {join({value, old.guard == opposite ? old.under_guard : old.value}), guard,
                   value};
      }
      contents_[key(block, reg)] = written;
    }
  }

  const FlowGraph& code_;
  std::vector<std::vector<Value>>& inputs_;
  std::vector<Writers> writers_;
  graph::Graph predecessors_;
  std::unordered_map<std::uint64_t, Contents> contents_;
  std::vector<Join> open_joins_;
};

}  // namespace

ValueGraph::ValueGraph(const FlowGraph& code) {
  Builder(code, inputs_).build();
  users_.resize(inputs_.size());
  for (Value value = 0; value < inputs_.size(); ++value) {
    for (const Value input : inputs_[value]) {
      if (input != kNoValue) users_[input].push_back(value);
    }
  }
}

std::vector<std::uint64_t> ValueGraph::propagate(std::vector<std::uint64_t> sets,
                                                 const std::vector<bool>& passes_on) const {
  std::vector<Value> changed(sets.size());
  std::iota(changed.rbegin(), changed.rend(), 0);
  sets.resize(inputs_.size());
  while (!changed.empty()) {
    const Value value = changed.back();
    changed.pop_back();
    for (const Value user : users_[value]) {
      if ((user < passes_on.size() && !passes_on[user]) || (sets[value] & ~sets[user]) == 0)
        continue;
      sets[user] |= sets[value];
      changed.push_back(user);
    }
  }
  return sets;
}

}  // namespace lanewise::similarity
