#include "similarity/lifting.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "ptx/control_flow.hpp"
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

// Lays the functions of a kernel out one after another, each when it is first called.
template <typename Function>
class Layout {
 public:
  Layout() { code.blocks.push_back({.label = "start", .successors = {1}}); }

  Node first_block(const Function& function) {
    const auto [entry, added] = first_blocks_.emplace(&function, size_);
    if (added) {
      order_.push_back(&function);
      size_ += function.blocks.size();
    }
    return entry->second;
  }

  // `add_blocks` adds one function's blocks to `code`, and may ask for more functions.
  template <typename AddBlocks>
  FlowGraph build(const Function& kernel, const AddBlocks& add_blocks) {
    first_block(kernel);
    // NOLINTNEXTLINE(modernize-loop-convert): the list grows
    for (std::size_t next = 0; next < order_.size(); ++next) add_blocks(*order_[next]);
    code.blocks.push_back({.label = "stop"});
    for (FlowBlock& block : code.blocks) {
      std::ranges::replace(block.successors, kStop, static_cast<Node>(code.blocks.size() - 1));
    }
    return std::move(code);
  }

  FlowGraph code;

 private:
  std::map<const Function*, Node> first_blocks_;
  std::vector<const Function*> order_;
  Node size_ = 1;
};

class PtxLifter {
 public:
  PtxLifter(const ptx::Module& module, std::span<const engine::FunctionCounts> counts)
      : module_(module), counts_(counts) {}

  FlowGraph lift(const ptx::Function& kernel) {
    FlowGraph code = layout_.build(kernel, [&](const ptx::Function& each) { add_function(each); });
    code.profiled = !counts_.empty();
    code.blocks[0].transitions = {entries_};
    code.blocks[0].frequency = entries_;
    return code;
  }

 private:
  void add_function(const ptx::Function& function) {
    ptx::verify(module_, function);
    FlowGraph& code = layout_.code;
    const Node first = code.blocks.size();
    const Register first_register = code.register_count;
    code.register_count += function.registers.size();
    const auto successors = ptx::successors(module_, function);
    for (ptx::BlockId id = 0; id < function.blocks.size(); ++id) {
      const ptx::BasicBlock& source = function.blocks[id];
      FlowBlock block{.label = source.label.empty() ? fmt::format("block {}", id) : source.label};
      for (const ptx::Instruction& instruction : source.instructions) {
        lift_instruction(function, instruction, first_register, code, block);
        note(function, instruction, block);
      }
      for (const ptx::BlockId next : successors[id]) block.successors.push_back(first + next);
      if (!source.instructions.empty()) {
        order_by_truth(block, source.instructions.back().guard.negated);
      }
      if (leaves(function, id)) block.successors.push_back(kStop);
      code.blocks.push_back(std::move(block));
    }
    add_counts(function, first);
  }

  void note(const ptx::Function& function, const ptx::Instruction& instruction, FlowBlock& block) {
    FlowGraph& code = layout_.code;
    ++block.instructions;
    code.opcodes.push_back(hash(instruction.opcode));
    if (module_.origins.empty()) {
      const Location place = ptx::ptx_location(module_, function, instruction);
      block.places.push_back(code.sources.add(place.file, place.line));
    } else {
      block.places.push_back(code.sources.add(module_.files, module_.origins, instruction.origin));
    }
    if (instruction.opcode != ptx::Opcode::call) return;
    const ptx::Operand& callee = instruction.operands[1];
    if (callee.kind == ptx::Operand::Kind::function && module_.functions[callee.id].is_defined()) {
      block.callees.push_back(layout_.first_block(module_.functions[callee.id]));
    }
  }

  bool leaves(const ptx::Function& function, ptx::BlockId id) const {
    const bool is_last = id + 1 == function.blocks.size();
    const std::vector<ptx::Instruction>& instructions = function.blocks[id].instructions;
    if (instructions.empty()) return is_last;
    const ptx::Instruction& last = instructions.back();
    if (last.opcode == ptx::Opcode::ret || last.opcode == ptx::Opcode::exit) return true;
    return is_last && (last.guard || !ptx::transfers_control(module_, function, last));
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
    for (Node node = first; node < layout_.code.blocks.size(); ++node) {
      FlowBlock& block = layout_.code.blocks[node];
      block.frequency = counts->blocks.at(node - first).warps;
      double left = block.frequency;
      for (const Node next : block.successors) {
        block.transitions.push_back(next == kStop ? std::max(left, 0.0) : taken[{node, next}]);
        left -= block.transitions.back();
      }
    }
    if (first == 1) entries_ = layout_.code.blocks[1].frequency - back_to_entry;
  }

  const ptx::Module& module_;
  std::span<const engine::FunctionCounts> counts_;
  Layout<ptx::Function> layout_;
  double entries_ = 0;
};

class SassLifter {
 public:
  explicit SassLifter(const toolchain::SassListing& listing) : listing_(listing) {}

  FlowGraph lift(const toolchain::SassFunction& kernel) {
    layout_.code.register_count = toolchain::kSassRegisterCount;
    return layout_.build(kernel, [&](const toolchain::SassFunction& each) { add_function(each); });
  }

 private:
  void add_function(const toolchain::SassFunction& function) {
    FlowGraph& code = layout_.code;
    const Node first = code.blocks.size();
    for (const toolchain::SassBlock& source : function.blocks) {
      FlowBlock block{.label = fmt::format("0x{:04x}", function.instructions[source.first].offset)};
      for (std::uint32_t index = source.first; index < source.end; ++index) {
        lift_instruction(function, function.instructions[index], code, block);
        note(function, function.instructions[index], first, block);
      }
      for (const Node next : source.successors) block.successors.push_back(first + next);
      // BRA.DIV leads to a copy of the code for a warp that has come apart. It is next to never
      // taken, and each architecture does it differently.
      const toolchain::SassInstruction& last = function.instructions[source.end - 1];
      if (block.successors.size() == 2 && last.has("DIV")) block.successors = {block.successors[1]};
      if (block.successors.size() == 2 && last.has("CONV")) block.successors.pop_back();
      order_by_truth(block, last.guard_negated);
      if (source.leaves && last.opcode != "BPT") block.successors.push_back(kStop);
      code.blocks.push_back(std::move(block));
    }
  }

  void note(const toolchain::SassFunction& function, const toolchain::SassInstruction& instruction,
            Node first, FlowBlock& block) {
    FlowGraph& code = layout_.code;
    if (instruction.opcode == "NOP") return;
    ++block.instructions;
    code.opcodes.push_back(hash_text(instruction.opcode));
    block.places.push_back(code.sources.add(listing_.files, listing_.origins, instruction.origin));
    if (instruction.opcode != "CALL" || instruction.operands.empty()) return;
    if (!instruction.targets.empty()) {
      const auto callee = std::ranges::lower_bound(function.blocks, instruction.targets[0], {},
                                                   &toolchain::SassBlock::first);
      block.callees.push_back(first + (callee - function.blocks.begin()));
      return;
    }
    const auto callee = std::ranges::find(listing_.functions, instruction.operands[0].text,
                                          &toolchain::SassFunction::name);
    if (callee != listing_.functions.end() && !callee->blocks.empty()) {
      block.callees.push_back(layout_.first_block(*callee));
    }
  }

  const toolchain::SassListing& listing_;
  Layout<toolchain::SassFunction> layout_;
};

}  // namespace

FlowGraph lift(const ptx::Module& module, ptx::FunctionId kernel,
               std::span<const engine::FunctionCounts> counts) {
  return PtxLifter(module, counts).lift(module.functions.at(kernel));
}

FlowGraph lift(const toolchain::SassListing& listing, const toolchain::SassFunction& kernel) {
  return SassLifter(listing).lift(kernel);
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
