#include "similarity/lifting.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "ptx/control_flow.hpp"
#include "ptx/predicates.hpp"
#include "ptx/verifier.hpp"
#include "similarity/hash.hpp"
#include "support/text.hpp"

namespace lanewise::similarity {
namespace {

using graph::Node;

// Stands for the stop block until its index is known.
constexpr Node kStop = graph::kNoNode;

// Puts the edge for a true predicate first, whichever of the two is the jump. The order decides
// which entry of an irreducible loop counts as its header.
void order_by_truth(FlowBlock& block, bool guard_negated) {
  if (guard_negated && block.successors.size() == 2) std::ranges::reverse(block.successors);
}

FlowGraph with_start() { return {.blocks = {{.label = "start", .successors = {1}}}}; }

FlowGraph with_stop(FlowGraph code) {
  code.blocks.push_back({.label = "stop"});
  for (FlowBlock& block : code.blocks)
    std::ranges::replace(block.successors, kStop, static_cast<Node>(code.blocks.size() - 1));
  return code;
}

class PtxLifter {
 public:
  PtxLifter(const ptx::Module& module, std::span<const engine::FunctionCounts> counts)
      : module_(module), counts_(counts) {}

  FlowGraph lift(const ptx::Function& kernel) {
    first_block(kernel);
    // NOLINTNEXTLINE(modernize-loop-convert): the list grows
    for (std::size_t next = 0; next < order_.size(); ++next) add_function(*order_[next]);
    code_.profiled = !counts_.empty();
    code_.blocks[0].transitions = {entries_};
    code_.blocks[0].frequency = entries_;
    return with_stop(std::move(code_));
  }

 private:
  // The functions are laid out one after another, each when it is first called.
  Node first_block(const ptx::Function& function) {
    const auto [entry, added] = first_blocks_.emplace(&function, size_);
    if (added) {
      order_.push_back(&function);
      size_ += function.blocks.size();
    }
    return entry->second;
  }

  void add_function(const ptx::Function& function) {
    ptx::verify(module_, function);
    const Node first = code_.blocks.size();
    const Register first_register = code_.register_count;
    code_.register_count += function.registers.size();
    const auto successors = ptx::successors(module_, function);
    for (ptx::BlockId id = 0; id < function.blocks.size(); ++id) {
      const ptx::BasicBlock& source = function.blocks[id];
      FlowBlock block{.label = source.label.empty() ? fmt::format("block {}", id) : source.label};
      for (const ptx::Instruction& instruction : source.instructions) {
        lift_instruction(function, instruction, first_register, code_, block);
        note(function, instruction, block);
      }
      for (const ptx::BlockId next : successors[id]) block.successors.push_back(first + next);
      if (!source.instructions.empty()) {
        order_by_truth(block, source.instructions.back().guard.negated);
      }
      if (leaves_function(module_, function, id)) block.successors.push_back(kStop);
      code_.blocks.push_back(std::move(block));
    }
    add_counts(function, first);
  }

  void note(const ptx::Function& function, const ptx::Instruction& instruction, FlowBlock& block) {
    ++block.instructions;
    code_.opcodes.push_back(hash(instruction.opcode));
    if (module_.origins.empty()) {
      const Location place = ptx::ptx_location(module_, function, instruction);
      block.places.push_back(code_.sources.add(place.file, place.line));
    } else {
      block.places.push_back(code_.sources.add(module_.files, module_.origins, instruction.origin));
    }
    const ptx::FunctionId callee = ptx::direct_callee(instruction);
    if (callee != ptx::kNone && module_.functions[callee].is_defined()) {
      block.callees.push_back(first_block(module_.functions[callee]));
    }
  }

  void add_counts(const ptx::Function& function, Node first) {
    const auto id = static_cast<ptx::FunctionId>(&function - module_.functions.data());
    const auto counts = std::ranges::find(counts_, id, &engine::FunctionCounts::function);
    if (counts == counts_.end()) return;
    std::map<std::pair<Node, Node>, double> taken;
    double back_to_entry = 0;
    for (const engine::EdgeCounts& edge : counts->edges) {
      taken[{first + edge.from, first + edge.to}] = edge.warps;
      if (edge.to == 0) back_to_entry += edge.warps;
    }
    for (Node node = first; node < code_.blocks.size(); ++node) {
      FlowBlock& block = code_.blocks[node];
      block.frequency = counts->blocks.at(node - first).warps;
      double left = block.frequency;
      for (const Node next : block.successors) {
        block.transitions.push_back(next == kStop ? std::max(left, 0.0) : taken[{node, next}]);
        left -= block.transitions.back();
      }
    }
    if (first == 1) entries_ = code_.blocks[1].frequency - back_to_entry;
  }

  const ptx::Module& module_;
  std::span<const engine::FunctionCounts> counts_;
  FlowGraph code_ = with_start();
  std::map<const ptx::Function*, Node> first_blocks_;
  std::vector<const ptx::Function*> order_;
  Node size_ = 1;
  double entries_ = 0;
};

}  // namespace

FlowGraph lift(const ptx::Module& module, ptx::FunctionId kernel,
               std::span<const engine::FunctionCounts> counts) {
  return PtxLifter(module, counts).lift(module.functions.at(kernel));
}

FlowGraph lift(const sass::Listing& listing, const sass::Section& section) {
  const sass::Kernel kernel = link(section, listing.sections, sass::Callees::direct);
  FlowGraph code = with_start();
  code.register_count = sass::kRegisterCount;
  for (const sass::Block& source : kernel.blocks) {
    FlowBlock block{.label = fmt::format("0x{:04x}", kernel.instructions[source.first].offset)};
    for (std::uint32_t index = source.first; index < source.end; ++index) {
      const sass::Instruction& instruction = kernel.instructions[index];
      lift_instruction(kernel, instruction, code, block);
      if (instruction.is(sass::Opcode::NOP)) continue;
      ++block.instructions;
      code.opcodes.push_back(hash_text(instruction.name));
      block.places.push_back(code.sources.add(listing.files, listing.origins, instruction.origin));
      if (instruction.does(sass::Effect::calls) && !instruction.targets.empty())
        block.callees.push_back(1 + kernel.block_of(instruction.targets[0]));
    }
    for (const Node next : source.successors) block.successors.push_back(1 + next);
    // BRA.DIV leads to a copy of the code for a warp that has come apart. It is next to never
    // taken, and each architecture does it differently.
    const sass::Instruction& last = kernel.instructions[source.end - 1];
    if (block.successors.size() == 2 && last.has("DIV")) block.successors = {block.successors[1]};
    if (block.successors.size() == 2 && last.has("CONV")) block.successors.pop_back();
    order_by_truth(block, last.guard_negated);
    if (source.leaves && !last.is(sass::Opcode::BPT)) block.successors.push_back(kStop);
    code.blocks.push_back(std::move(block));
  }
  return with_stop(std::move(code));
}

Register add_operand(Operation operation, FlowGraph& code, FlowBlock& block) {
  operation.writes = {code.register_count};
  block.operations.push_back(std::move(operation));
  return code.register_count++;
}

void set_relation(Operation& comparison, std::string_view relation) {
  const std::string name = lower_case(relation.substr(0, 2));
  const bool less = name == "lt" || name == "ge" || name == "lo" || name == "hs";
  const bool greater = name == "gt" || name == "le" || name == "hi" || name == "ls";
  comparison.ordered = less || greater;
  comparison.detail = hash(comparison.detail, comparison.ordered);
  if (greater && comparison.reads.size() >= 2) std::swap(comparison.reads[0], comparison.reads[1]);
}

}  // namespace lanewise::similarity
