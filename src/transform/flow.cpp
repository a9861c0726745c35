#include "transform/flow.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include "graph/liveness.hpp"
#include "ptx/control_flow.hpp"
#include "transform/registers.hpp"

namespace lanewise::transform {
namespace {

using ptx::BlockId, ptx::Instruction, ptx::kNone, ptx::Opcode, ptx::Operand, ptx::RegisterId;

Instruction in_place_of(const Instruction& place, Opcode opcode) {
  return {.opcode = opcode, .line = place.line, .origin = place.origin};
}

// PTX's branches fall through, so one with two far targets takes two blocks. Targets keep their
// numbers in the Flow.
void write_block(const Block& block, BlockId follower, ptx::Function& function) {
  // The printer's own labels may come back from a text that it wrote.
  function.blocks.push_back(
      {block.label.starts_with("$L__block") ? "" : block.label, {}, block.pragmas});
  const auto write = [&](Instruction instruction) {
    function.blocks.back().instructions.push_back(std::move(instruction));
  };
  const auto write_branch = [&](Instruction branch, BlockId target) {
    branch.operands = {{.kind = Operand::Kind::label, .id = target}};
    write(std::move(branch));
  };
  for (const Instruction& instruction : block.code) {
    if (!is_undefine(instruction)) write(instruction);
    if (instruction.opcode == Opcode::trap) function.blocks.emplace_back();
  }
  Instruction last = block.last;
  if (block.end == Block::End::table) {
    last.operands[1].id = function.branch_targets.size();
    function.branch_targets.push_back(
        {"$L__table" + std::to_string(last.operands[1].id), block.next});
  }
  if (block.end == Block::End::table || block.end == Block::End::stop) return write(last);
  if (block.end == Block::End::branch) {
    const bool turned = block.next[0] == follower;
    last.guard.negated ^= turned;
    write_branch(last, block.next[turned ? 1 : 0]);
    if (turned || block.next[1] == follower) return;
    function.blocks.emplace_back();
  }
  last = in_place_of(last, Opcode::bra);
  last.modifiers = {ptx::Modifier::uni};
  if (block.next.back() != follower) write_branch(last, block.next.back());
}

}  // namespace

void Block::jump_to(BlockId target) {
  end = End::jump;
  last = in_place_of(last, Opcode::bra);
  next = {target};
  diverges = false;
}

void Block::branch_to(std::vector<BlockId> targets, ptx::Guard guard, const Instruction& place) {
  end = End::branch;
  last = in_place_of(place, Opcode::bra);
  last.guard = guard;
  next = std::move(targets);
}

Flow::Flow(const ptx::Module& module, ptx::Function original)
    : function(std::move(original)),
      module_(&module),
      exit_(function.blocks.size()),
      stem_(unused_stem(function)) {
  for (auto& [label, code, pragmas] : std::exchange(function.blocks, {})) {
    blocks.push_back({.code = std::move(code), .label = label, .pragmas = pragmas});
    follower_.push_back(blocks.size());
  }
  blocks.push_back({.end = Block::End::stop, .last = {.opcode = Opcode::ret}});
  follower_.push_back(kNone);
  for (BlockId id = 0; id < exit_; ++id) read_end(id);
  function.branch_targets.clear();
}

void Flow::read_end(BlockId id) {
  Block& block = blocks[id];
  block.next = {id + 1};
  if (block.code.empty()) return;
  Instruction last = block.code.back();
  block.last = in_place_of(last, Opcode::bra);
  if (!ptx::transfers_control(*module_, function, last)) return;
  block.code.pop_back();

  const ptx::Guard guard = std::exchange(last.guard, {});
  BlockId target = exit_;
  if (last.opcode == Opcode::bra) {
    target = last.operands[0].id;
    if (guard) block.last.modifiers = last.modifiers;
  } else if (last.opcode == Opcode::ret || (last.opcode == Opcode::exit && function.is_kernel)) {
    blocks[exit_].last = in_place_of(last, Opcode::ret);
  } else {
    const bool is_table = last.opcode == Opcode::brx;
    target = guard ? add_block(id) : id;
    Block& rest = blocks[target];
    rest.end = is_table ? Block::End::table : Block::End::stop;
    rest.next.clear();
    if (is_table) rest.next = function.branch_targets[last.operands[1].id].blocks;
    rest.last = std::move(last);
    if (!guard) return;
  }
  blocks[id].last.guard = guard;
  blocks[id].end = guard ? Block::End::branch : Block::End::jump;
  blocks[id].next = guard ? std::vector{target, id + 1} : std::vector{target};
}

ptx::Function Flow::to_function(std::vector<std::optional<ptx::Place>>* sources) const {
  const graph::Graph predecessors = graph::reversed(graph());
  ptx::Function result = function;
  std::vector<BlockId> number(blocks.size());
  for (BlockId id = 0, follower = 0; id != kNone; id = follower) {
    follower = follower_[id];
    while (follower != kNone && predecessors[follower].empty()) follower = follower_[follower];
    number[id] = result.blocks.size();
    write_block(blocks[id], follower, result);
    if (sources == nullptr) continue;
    sources->resize(result.blocks.size());
    (*sources)[number[id]] = blocks[id].source;
  }
  for (ptx::BasicBlock& block : result.blocks) {
    if (block.instructions.empty() || block.instructions.back().opcode != Opcode::bra) continue;
    BlockId& target = block.instructions.back().operands[0].id;
    target = number[target];
  }
  for (ptx::BranchTargets& table : result.branch_targets) {
    for (BlockId& target : table.blocks) target = number[target];
  }
  return result;
}

BlockId Flow::add_block(BlockId after, Block block) {
  const auto id = static_cast<BlockId>(blocks.size());
  blocks.push_back(std::move(block));
  const BlockId follower = std::exchange(follower_[after], id);
  follower_.push_back(follower);
  return id;
}

void Flow::insert_entry() {
  const BlockId former = add_block(0, std::exchange(blocks[0], {}));
  for (Block& block : blocks) std::ranges::replace(block.next, BlockId{0}, former);
  blocks[0].jump_to(former);
}

RegisterId Flow::add_register(ptx::Type type) {
  function.registers.push_back({stem_ + std::to_string(function.registers.size()), type});
  return function.registers.size() - 1;
}

Operand Flow::add_parameter(std::uint32_t bytes) {
  const auto id = static_cast<std::uint32_t>(function.variables.size());
  function.variables.push_back({.name = stem_ + "_param_" + std::to_string(id),
                                .space = ptx::Space::param,
                                .alignment = 8,
                                .dimensions = {bytes}});
  return function.parameters.emplace_back(Operand{.kind = Operand::Kind::variable, .id = id});
}

void Flow::merge_returns() {
  for (Block& block : blocks) {
    for (BlockId& next : block.next) {
      const Block& target = blocks[next];
      if (target.code.empty() && target.end == Block::End::jump && target.next[0] == exit_)
        next = exit_;
    }
  }
}

void Flow::simplify() {
  const auto is_empty = [](const Block& block) {
    return block.end == Block::End::jump && block.code.empty() && block.pragmas.empty();
  };
  for (Block& block : blocks) {
    for (BlockId& next : block.next) {
      BlockId end = next;
      // Empty blocks may form an endless loop.
      for (std::size_t steps = 0; is_empty(blocks[end]) && steps < blocks.size(); ++steps)
        end = blocks[end].next[0];
      for (BlockId at = std::exchange(next, end); at != end;)
        at = std::exchange(blocks[at].next[0], end);
    }
  }
  const graph::Graph successors = graph();
  const graph::Graph predecessors = graph::reversed(successors);
  for (const BlockId id : graph::reverse_postorder(successors)) {
    for (Block& block = blocks[id]; block.end == Block::End::jump;) {
      const BlockId next = block.next[0];
      if (next == 0 || next == exit_ || predecessors[next].size() > 1) break;
      Block rest = std::exchange(blocks[next], {.next = {exit_}});
      std::ranges::move(rest.code, std::back_inserter(block.code));
      std::tie(block.end, block.last, block.next, block.diverges) =
          std::tie(rest.end, rest.last, rest.next, rest.diverges);
    }
  }
}

void Flow::lay_out() {
  std::vector<BlockId> order = graph::reverse_postorder(graph());
  order.push_back(kNone);
  for (std::size_t at = 1; at < order.size(); ++at) follower_[order[at - 1]] = order[at];
}

graph::Graph Flow::graph() const {
  graph::Graph edges(blocks.size());
  std::vector<bool> seen(blocks.size());
  std::vector<BlockId> work{0};
  seen[0] = true;
  while (!work.empty()) {
    const BlockId id = work.back();
    work.pop_back();
    for (const BlockId next : blocks[id].next) {
      if (std::ranges::count(edges[id], next) == 0) edges[id].push_back(next);
      if (!seen[next]) work.push_back(next);
      seen[next] = true;
    }
  }
  return edges;
}

std::vector<std::vector<RegisterId>> Flow::live_in(const graph::Graph& predecessors) const {
  graph::Mentions mentions(function.registers.size());
  for (BlockId id = 0; id < blocks.size(); ++id) {
    if (id != 0 && predecessors[id].empty()) continue;
    for_each_instruction(blocks[id], [&](const Instruction& instruction) {
      for_each_register(instruction, [&](RegisterId reg, bool written) {
        // wgmma accumulates into its result.
        if (!written || instruction.opcode == Opcode::wgmma) mentions.read(reg, id);
        if (written && !instruction.guard) mentions.write(reg, id);
      });
    });
  }
  std::vector<std::vector<RegisterId>> live(blocks.size());
  graph::for_each_live_in(predecessors, mentions,
                          [&](RegisterId reg, BlockId id) { live[id].push_back(reg); });
  return live;
}

}  // namespace lanewise::transform
