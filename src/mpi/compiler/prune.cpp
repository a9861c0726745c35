// Deletes what the slice leaves out, and stands in for the branches that went with it.
#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/BranchProbabilityInfo.h>
#include <llvm/Analysis/PostDominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/Local.h>

#include "mpi/compiler/counting.hpp"
#include "mpi/compiler/library.hpp"
#include "mpi/compiler/whole_program.hpp"
#include "mpi/format/image.hpp"

namespace lanewise::mpi::compiler {
namespace {

using namespace llvm;

constexpr std::uint32_t kGoldenStep = 0x9E3779B9;  // its multiples spread evenly over 32 bits

class FunctionPruner {
 public:
  FunctionPruner(Function& function, const Control& control, Plan& plan, Program& program)
      : function_(function), control_(control), plan_(plan), program_(program) {}

  // `kept` says whether an instruction stays.
  void run(function_ref<bool(const Instruction&)> kept) {
    find_odds();
    std::vector<BasicBlock*> estimated;
    std::vector<BasicBlock*> assumed;
    std::vector<BasicBlock*> early_exits;
    for (BasicBlock* block : ReversePostOrderTraversal(&function_)) {
      const Instruction* branch = block->getTerminator();
      if (branch->getNumSuccessors() < 2 || kept(*branch)) continue;
      const Loop* loop = control_.loops(function_).getLoopFor(block);
      if (control_.is_error_check(*block)) {
        assumed.push_back(block);
      } else {
        (loop && ends(*loop, *block) ? early_exits : estimated).push_back(block);
      }
      places_[block] = place_of(*branch);
    }
    delete_instructions(kept);
    for (BasicBlock* block : early_exits) run_to_bound(*block);
    for (BasicBlock* block : assumed) assume_passes(*block);
    drop_unreachable();
    for (BasicBlock* block : estimated) {
      if (!gone_.contains(block)) estimate(*block);
    }
  }

 private:
  void find_odds() {
    const BranchProbabilityInfo info(function_, control_.loops(function_));
    for (const BasicBlock& block : function_) {
      for (unsigned i = 0; i < succ_size(&block); ++i) {
        odds_[&block].push_back(
            static_cast<double>(info.getEdgeProbability(&block, i).getNumerator()) /
            BranchProbability::getDenominator());
      }
    }
  }

  void delete_instructions(function_ref<bool(const Instruction&)> kept) {
    std::vector<Instruction*> doomed;
    for (BasicBlock& block : function_) {
      const std::size_t before = doomed.size();
      for (Instruction& instruction : block) {
        if (!instruction.isTerminator() && !kept(instruction)) doomed.push_back(&instruction);
      }
      program_.blocks[plan_.numbers.at(&block)].kept_fraction =
          1 - static_cast<float>(doomed.size() - before) / static_cast<float>(block.size());
    }
    for (Instruction* instruction : doomed) {
      Type* type = instruction->getType();
      if (!instruction->use_empty()) instruction->replaceAllUsesWith(Constant::getNullValue(type));
      plan_.objects.erase(instruction);
      instruction->eraseFromParent();
    }
  }

  std::uint32_t add_note(Note::Kind kind, const BasicBlock& block) {
    return number_in(program_.notes, Note{kind, places_.at(&block)});
  }

  static void jump(BasicBlock& block, BasicBlock* target) {
    bool has_edge = false;
    for (BasicBlock* next : successors(&block)) {
      if (next != target || std::exchange(has_edge, true)) next->removePredecessor(&block, true);
    }
    block.getTerminator()->eraseFromParent();
    BranchInst::Create(target, &block);
  }

  void assume_passes(BasicBlock& block) {
    add_note(Note::Kind::assumed_check, block);
    jump(block, *find_if(successors(&block),
                         [&](const BasicBlock* next) { return !control_.is_doomed(*next); }));
    odds_[&block] = {1};
  }

  bool ends(const Loop& loop, const BasicBlock& block) const {
    return any_of(successors(&block), [&](const BasicBlock* next) {
      return !loop.contains(next) && !control_.is_doomed(*next);
    });
  }

  // The slice leaves out a loop's exit only where the loop is a scan that has a bound too.
  void run_to_bound(BasicBlock& block) {
    const Loop& loop = *control_.loops(function_).getLoopFor(&block);
    const std::uint32_t note = add_note(Note::Kind::estimated_branch, block);
    for (const BasicBlock* member : loop.blocks())
      program_.blocks[plan_.numbers.at(member)].estimated_by = note;
    jump(block,
         *find_if(successors(&block), [&](const BasicBlock* next) { return loop.contains(next); }));
    odds_[&block] = {1};
  }

  void drop_unreachable() {
    df_iterator_default_set<BasicBlock*> reached;
    for ([[maybe_unused]] const BasicBlock* block : depth_first_ext(&function_, reached)) {
    }
    std::vector<BasicBlock*> dead;
    for (BasicBlock& block : function_) {
      if (reached.contains(&block)) continue;
      dead.push_back(&block);
      gone_.insert(&block);
      plan_.shares.erase(&block);
      for (Instruction& instruction : block) {
        plan_.copies.erase(&instruction);
        plan_.sites.erase(&instruction);
        plan_.objects.erase(&instruction);
      }
    }
    DeleteDeadBlocks(dead, nullptr, true);
  }

  // The blocks from a branch up to where its paths meet again, in an order of execution.
  static std::vector<BasicBlock*> region_of(BasicBlock& fork, BasicBlock* join) {
    SmallPtrSet<BasicBlock*, 16> visited{join};
    std::vector<BasicBlock*> region;
    append_range(region, post_order_ext(&fork, visited));
    std::ranges::reverse(region);
    return region;
  }

  // Whether nothing in the region needs to run: it has one way in, no loop, and no effects.
  bool is_inert(const std::vector<BasicBlock*>& region, const BasicBlock* join) const {
    SmallPtrSet<const BasicBlock*, 16> earlier{region.front()};
    const auto acts = [&](Instruction& instruction) {
      return instruction.mayHaveSideEffects() || isa<CallBase>(instruction) ||
             plan_.copies.contains(&instruction);
    };
    for (BasicBlock* block : drop_begin(region)) {
      if (!all_of(predecessors(block),
                  [&](const BasicBlock* from) { return earlier.contains(from); }))
        return false;
      if (any_of(*block, acts) || is_contained(successors(block), region.front())) return false;
      earlier.insert(block);
    }
    // Values from the region must not be wanted after it.
    return all_of(join->phis(), [&](const PHINode& phi) {
      SmallPtrSet<const Value*, 2> values;
      for (const BasicBlock* from : phi.blocks()) {
        if (earlier.contains(from)) values.insert(phi.getIncomingValueForBlock(from));
      }
      const auto* only = dyn_cast<Instruction>(*values.begin());
      return values.size() == 1 &&
             (!only || only->getParent() == region.front() || !earlier.contains(only->getParent()));
    });
  }

  // Counts the region's blocks on the fork's counter, each by its probability, and skips them.
  void fold(const std::vector<BasicBlock*>& region, BasicBlock* join) {
    BasicBlock& fork = *region.front();
    DenseMap<const BasicBlock*, double> frequency{{&fork, 1}};
    const BasicBlock* last = nullptr;
    for (BasicBlock* block : region) {
      const double own = frequency[block];
      for (unsigned i = 0; i < succ_size(block); ++i)
        frequency[block->getTerminator()->getSuccessor(i)] += own * odds_.at(block)[i];
      if (is_contained(successors(block), join)) last = block;
      if (block == &fork) continue;
      for (const Share& share : std::vector(plan_.shares.at(block)))
        plan_.shares[&fork].push_back({share.block, share.executions * own});
    }
    if (!is_contained(successors(&fork), join)) {
      for (PHINode& phi : join->phis()) phi.addIncoming(phi.getIncomingValueForBlock(last), &fork);
    }
    jump(fork, join);
    odds_[&fork] = {1};
    drop_unreachable();
  }

  // Takes each way in proportion to its probability, by a sequence that is the same in every run.
  void dither(BasicBlock& block) {
    Instruction* branch = block.getTerminator();
    IRBuilder<> builder(branch);
    auto* state =
        new GlobalVariable(*function_.getParent(), builder.getInt32Ty(), false,
                           GlobalValue::InternalLinkage, builder.getInt32(0), "lanewise.dither");
    Value* draw = builder.CreateAdd(builder.CreateLoad(builder.getInt32Ty(), state),
                                    builder.getInt32(kGoldenStep));
    builder.CreateStore(draw, state);
    Value* way = builder.getInt32(0);
    double below = 0;
    for (unsigned i = 1; i < branch->getNumSuccessors(); ++i) {
      below = std::min(below + odds_.at(&block)[i - 1], 1.0);
      way = builder.CreateSelect(
          builder.CreateICmpUGT(draw,
                                builder.getInt32(static_cast<std::uint32_t>(below * UINT32_MAX))),
          builder.getInt32(i), way);
    }
    SwitchInst* choice = builder.CreateSwitch(way, branch->getSuccessor(0));
    for (unsigned i = 1; i < branch->getNumSuccessors(); ++i)
      choice->addCase(builder.getInt32(i), branch->getSuccessor(i));
    branch->eraseFromParent();
  }

  void estimate(BasicBlock& fork) {
    const PostDominatorTree post_dominators(function_);
    BasicBlock* join = post_dominators.getNode(&fork)->getIDom()->getBlock();
    const std::vector<BasicBlock*> region = region_of(fork, join);
    const std::uint32_t note = add_note(Note::Kind::estimated_branch, fork);
    const DominatorTree dominators(function_);
    for (BasicBlock* block : drop_begin(region)) {
      std::optional<std::uint32_t>& by = program_.blocks[plan_.numbers.at(block)].estimated_by;
      if (!by && dominators.dominates(&fork, block)) by = note;
    }
    if (join && is_inert(region, join)) return fold(region, join);
    dither(fork);
  }

  Function& function_;
  const Control& control_;
  Plan& plan_;
  Program& program_;
  DenseMap<const BasicBlock*, std::vector<double>> odds_;
  DenseMap<const BasicBlock*, Place> places_;
  DenseSet<const BasicBlock*> gone_;
};

// A function that is called only from estimated blocks is estimated too.
void extend_estimates(const Module& module, const Plan& plan, Program& program) {
  const auto estimate_of = [&](const User* user) -> std::optional<std::uint32_t> {
    const auto* call = dyn_cast<CallBase>(user);
    return call ? program.blocks[plan.numbers.at(call->getParent())].estimated_by : std::nullopt;
  };
  DenseSet<const Function*> done;
  for (std::size_t before = SIZE_MAX; before != done.size();) {
    before = done.size();
    for (const Function& function : module) {
      if (function.use_empty() || !all_of(function.users(), estimate_of) ||
          !done.insert(&function).second)
        continue;
      for (const BasicBlock& block : function)
        program.blocks[plan.numbers.at(&block)].estimated_by = estimate_of(function.user_back());
    }
  }
}

}  // namespace

void prune(Module& module, const Dependences& graph, const Control& control, const Slice& slice,
           Plan& plan, Program& program) {
  for (const auto& [length, block] : plan.copies) {
    program.blocks[block].kept_fraction =
        slice.needed.test(graph.node_of(*length->getNextNode())) ? 1 : 0;
  }
  for (const MpiSite& site : graph.sites) {
    if (!site.sent || !slice.needed.test(*site.sent)) plan.sites[site.call] &= ~kSendHoldsData;
    if (!site.received || !slice.needed.test(*site.received))
      plan.sites[site.call] &= ~kReceiveNeedsData;
  }
  // Calls of the program's own functions always stay, since their blocks are counted.
  DenseSet<const Instruction*> kept;
  for (Function& function : module) {
    for (Instruction& instruction : instructions(function)) {
      if (plan.copies.contains(&instruction) || slice.needed.test(graph.node_of(instruction)))
        kept.insert(&instruction);
    }
    if (function.isDeclaration()) continue;
    for (const CallBase* call : control.callers(function)) {
      kept.insert(call);
      if (!named_callee(*call)) continue;
      for (const Argument& parameter : function.args()) {
        const unsigned i = parameter.getArgNo();
        if (i >= call->arg_size() || call->isByValArgument(i) ||
            slice.needed.test(graph.node_of(parameter)))
          continue;
        const_cast<CallBase*>(call)->setArgOperand(
            i, Constant::getNullValue(call->getArgOperand(i)->getType()));
      }
    }
  }
  for (Function& function : module) {
    if (function.isDeclaration()) continue;
    FunctionPruner(function, control, plan, program).run([&](const Instruction& instruction) {
      return kept.contains(&instruction);
    });
  }
  extend_estimates(module, plan, program);
}

}  // namespace lanewise::mpi::compiler
