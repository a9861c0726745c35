#include "similarity/feature_extraction.hpp"

#include <algorithm>
#include <cmath>

#include "graph/cycles.hpp"
#include "similarity/hash.hpp"
#include "similarity/value_graph.hpp"

namespace lanewise::similarity {
namespace {

using graph::Node;
using Sets = std::vector<std::uint64_t>;

// A block counts as its frequency to this power, within these bounds: hot code counts for more, but
// a static estimate that is off by half changes little.
constexpr double kFrequencyPower = 0.125;
constexpr double kColdest = 1e-4;
constexpr double kHottest = 1e6;

constexpr double kIndexWeight = 0.25;  // of index arithmetic, against other work
constexpr double kMixAmount = 1e4;     // keeps a cold block's share above the counter's resolution

// A set of provenance has a bit for each of the first special registers, the thread's and block's
// indices and sizes; one for all others; and one for each word of the parameters, modulo the rest.
constexpr unsigned kSpecialBits = static_cast<unsigned>(ptx::Special::nctaid_z) + 2;

std::uint64_t bit_of(std::uint64_t label) { return std::uint64_t{1} << label % 64; }

std::uint64_t provenance_of(const Operation& operation) {
  if (operation.op == Op::special)
    return bit_of(std::min<std::uint64_t>(operation.detail, kSpecialBits - 1));
  if (operation.op != Op::parameter) return 0;
  return bit_of(kSpecialBits + operation.detail / 4 % (64 - kSpecialBits));
}

std::uint64_t label_of(const Operation& operation) {
  return hash(operation.op, operation.op == Op::parameter ? 0 : operation.detail);
}

// Small numbers in index arithmetic are scales and shift counts, which turn into one another.
bool is_telling(const Operation& operation, std::uint64_t constant) {
  constexpr std::uint64_t kSmall = 32;
  return constant != 0 && (role_of(operation.op) == Role::work || constant > kSmall);
}

class Extractor {
 public:
  explicit Extractor(const FlowGraph& code)
      : code_(code), values_(code), nest_(graph::find_cycles(rooted_graph(code))) {
    for (const FlowBlock& block : code.blocks) {
      first_values_.push_back(operations_.size());
      for (const Operation& operation : block.operations) operations_.push_back(&operation);
    }
    first_values_.push_back(operations_.size());

    Sets labels;
    Sets sources;
    for (const Operation* operation : operations_) {
      labels.push_back(label_of(*operation));
      sources.push_back(provenance_of(*operation));
    }
    one_step_ = refine(labels);
    for (Value value = 0; value < operations_.size(); ++value) {
      labels[value] = hash(one_step_[value], operations_[value]->variant);
    }
    two_steps_ = refine(labels);
    provenance_ = values_.propagate(sources, std::vector<bool>(operations_.size(), true));
  }

  ExtractedFeatures extract() {
    double executed = 0;
    for (Node node = 0; node < code_.blocks.size(); ++node) {
      executed += code_.blocks[node].frequency * code_.blocks[node].operations.size();
      contents_.push_back(contents_of(node));
    }
    ExtractedFeatures result;
    for (Node node = 0; node < code_.blocks.size(); ++node) {
      // As a float, so that the last bits of the solved frequencies cannot show.
      const auto share = static_cast<float>(code_.blocks[node].frequency / std::max(executed, 1.0));
      result.blocks.push_back(add_block(node, share));
    }
    result.kernel = kernel_.finish(FeatureCounter::Scale::root);
    return result;
  }

 private:
  std::uint64_t with_inputs(std::uint64_t label, Value value, const Sets& sets) const {
    std::uint64_t sum = 0;
    const std::vector<Value>& inputs = values_.inputs(value);
    for (std::size_t position = 0; position < inputs.size(); ++position) {
      if (inputs[position] == kNoValue || sets[inputs[position]] == 0) continue;
      sum += hash(operations_[value]->ordered ? position : 0, sets[inputs[position]]);
    }
    return hash(label, sum);
  }

  // Each operation's own label, joined with the labels of what feeds it.
  Sets refine(const Sets& labels) const {
    Sets sets;
    std::vector<bool> transparent;
    for (Value value = 0; value < operations_.size(); ++value) {
      const Role role = role_of(operations_[value]->op);
      transparent.push_back(role == Role::copy || role == Role::index);
      sets.push_back(transparent.back() ? 0 : bit_of(labels[value]));
    }
    sets = values_.propagate(std::move(sets), transparent);
    Sets refined;
    for (Value value = 0; value < operations_.size(); ++value) {
      refined.push_back(with_inputs(label_of(*operations_[value]), value, sets));
    }
    return refined;
  }

  // The set of a block's memory accesses, barriers and floating-point operations.
  std::uint64_t contents_of(Node node) const {
    std::uint64_t set = 0;
    for (const Operation& operation : code_.blocks[node].operations) {
      const Category category = category_of(operation.op);
      if (category == Category::memory || category == Category::floating_point ||
          operation.op == Op::barrier || operation.op == Op::shuffle) {
        set |= bit_of(static_cast<std::uint64_t>(operation.op));
      }
    }
    return set;
  }

  Features add_block(Node node, double share) {
    const FlowBlock& block = code_.blocks[node];
    const auto frequency = static_cast<float>(std::clamp(block.frequency, kColdest, kHottest));
    const double weight = std::pow(double{frequency}, kFrequencyPower);
    const graph::CycleId cycle = nest_.innermost[node];
    const std::uint32_t depth = cycle == graph::kNoCycle ? 0 : nest_.cycles[cycle].depth;

    FeatureCounter portable;
    for (Value value = first_values_[node]; value < first_values_[node + 1]; ++value) {
      const Operation& operation = *operations_[value];
      for (const std::uint64_t constant : operation.constants) {
        if (!is_telling(operation, constant)) continue;
        kernel_.add(Family::constants, hash(constant), weight);
        if (role_of(operation.op) == Role::work)
          portable.add(Family::constants, hash(constant), kIndexWeight);
      }
      const Role role = role_of(operation.op);
      if (role == Role::copy || role == Role::source) continue;
      const std::uint64_t label = label_of(operation);
      const double amount = role == Role::index ? kIndexWeight : 1;
      kernel_.add(Family::mix, label, amount * share * kMixAmount);
      kernel_.add(Family::operations, label, amount * weight);
      portable.add(Family::operations, label, amount);
      if (role == Role::index) continue;

      kernel_.add(Family::operations, hash(label, operation.variant), weight);
      kernel_.add(Family::dataflow, one_step_[value], weight);
      kernel_.add(Family::dataflow, hash(two_steps_[value], operation.variant), weight);
      kernel_.add(Family::provenance, with_inputs(label, value, provenance_), weight);
      kernel_.add(Family::structure, hash(label, depth), weight);
      portable.add(Family::dataflow, one_step_[value]);
    }
    kernel_.add(Family::structure, hash(contents_[node], depth, block.successors.size()), weight);
    for (const Node next : block.successors) {
      kernel_.add(Family::structure, hash(contents_[node], contents_[next], next == node, 0),
                  weight);
    }
    return portable.finish(FeatureCounter::Scale::linear);
  }

  const FlowGraph& code_;
  ValueGraph values_;
  graph::CycleNest nest_;
  std::vector<const Operation*> operations_;
  std::vector<Value> first_values_;  // of each block
  Sets one_step_;
  Sets two_steps_;
  Sets provenance_;
  Sets contents_;  // of each block
  FeatureCounter kernel_;
};

}  // namespace

ExtractedFeatures extract_features(const FlowGraph& code) { return Extractor(code).extract(); }

}  // namespace lanewise::similarity
