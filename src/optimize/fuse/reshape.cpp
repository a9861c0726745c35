#include "optimize/fuse/reshape.hpp"

#include <algorithm>
#include <set>

namespace lanewise::optimize {
namespace {

using ptx::Instruction;
using ptx::Type;

// Without going round a loop.
bool leads_to(const Structure& structure, BlockId from, BlockId to) {
  std::set<BlockId> reached{from};
  for (std::vector<BlockId> work{from}; !work.empty();) {
    const BlockId id = work.back();
    work.pop_back();
    for (const BlockId next : structure.successors[id]) {
      if (structure.rank[next] <= structure.rank[id]) continue;
      if (next == to) return true;
      if (structure.rank[next] < structure.rank[to] && reached.insert(next).second)
        work.push_back(next);
    }
  }
  return false;
}

}  // namespace

void undo(Flow& flow, const Reshaping& reshaping) {
  flow.blocks[reshaping.head] = reshaping.before;
  for (const auto& [from, stub, entry] : reshaping.detours)
    std::ranges::replace(flow.blocks[from].next, stub, entry);
}

Reshaping lower_table(Flow& flow, const Structure& structure, BlockId head) {
  Reshaping reshaping{head, flow.blocks[head]};
  const Instruction jump = flow.blocks[head].last;
  const std::vector<BlockId> table = flow.blocks[head].next;
  // Cases with no code of their own are tested first, which leaves the others side by side.
  std::vector<BlockId> targets = structure.successors[head];
  std::ranges::stable_partition(targets,
                                [&](BlockId id) { return structure.predecessors[id].size() > 1; });
  std::vector<BlockId>& branches = reshaping.branches;
  Builder build(flow, head, jump);
  branches = {head};
  for (std::size_t at = 0; at + 1 < targets.size(); ++at) {
    std::optional<ptx::Operand> any;
    for (std::size_t entry = 0; entry < table.size(); ++entry) {
      if (table[entry] != targets[at]) continue;
      any = any ? build.compute("setp.eq.or.u32", {jump.operands[0], literal(entry), *any})
                : build.compute("setp.eq.u32", {jump.operands[0], literal(entry)});
    }
    const bool is_last = at + 2 == targets.size();
    if (!is_last) branches.push_back(flow.add_block(branches.back()));
    Block& test = flow.blocks[branches[at]];
    test.branch_to({targets[at], is_last ? targets.back() : branches.back()}, {any->id}, jump);
    test.diverges = true;
  }
  std::ranges::reverse(branches);
  return reshaping;
}

bool shares_an_arm(const Flow& flow, const Structure& structure, BlockId head) {
  const std::vector<BlockId>& next = structure.successors[head];
  if (next.size() != 2) return false;
  for (const BlockId entry : next) {
    const auto is_level = [&](BlockId from) {
      return structure.rank[from] < structure.rank[entry] &&
             structure.nest.innermost[from] == structure.nest.innermost[entry];
    };
    if (flow.blocks[entry].end == Block::End::stop ||
        !std::ranges::all_of(structure.predecessors[entry], is_level))
      return false;
  }
  return structure.predecessors[next[0]].size() + structure.predecessors[next[1]].size() > 2 &&
         !leads_to(structure, next[0], next[1]) && !leads_to(structure, next[1], next[0]);
}

Reshaping gather_branches(Flow& flow, const Structure& structure, BlockId head) {
  Reshaping reshaping{head, flow.blocks[head]};
  const Instruction branch = flow.blocks[head].last;
  const std::vector<BlockId> entries = flow.blocks[head].next;
  const RegisterId choice = flow.add_register(Type::pred);
  const BlockId gathered = flow.add_block(head, {.diverges = true});
  flow.blocks[gathered].branch_to(entries, {choice}, branch);

  for (const BlockId entry : entries) {
    for (const BlockId from : structure.predecessors[entry]) {
      if (from == head) continue;
      const BlockId stub = flow.add_block(from, {.next = {gathered}});
      Builder(flow, stub, branch)
          .emit("mov.pred", {register_operand(choice), literal(entry == entries[0] ? 1 : 0)});
      std::ranges::replace(flow.blocks[from].next, entry, stub);
      reshaping.detours.push_back({from, stub, entry});
    }
  }
  Builder(flow, head, branch)
      .emit(branch.guard.negated ? "not.pred" : "mov.pred",
            {register_operand(choice), register_operand(branch.guard.predicate)});
  flow.blocks[head].jump_to(gathered);
  reshaping.branches = {gathered};
  return reshaping;
}

}  // namespace lanewise::optimize
