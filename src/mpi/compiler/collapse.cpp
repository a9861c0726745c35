// After pruning, most loops do nothing but count. If scalar evolution gives such a loop's trips,
// and nothing that it counts varies from one iteration to the next, one iteration stands for all.
#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/Transforms/Utils/LoopUtils.h>
#include <llvm/Transforms/Utils/ScalarEvolutionExpander.h>

#include "mpi/compiler/counting.hpp"
#include "mpi/compiler/library.hpp"
#include "mpi/compiler/loop_analyses.hpp"
#include "mpi/compiler/whole_program.hpp"

namespace lanewise::mpi::compiler {
namespace {

using namespace llvm;
using Functions = DenseSet<const Function*>;

bool is_quiet(const Instruction& instruction, const Functions& quiet) {
  const auto* call = dyn_cast<CallBase>(&instruction);
  if (!call) return !instruction.mayWriteToMemory();
  return role_of(*call) == Role::pure || quiet.contains(named_callee(*call));
}

// The functions that change nothing but their own variables, unless they fail.
Functions find_quiet(const Module& module) {
  Functions quiet;
  const auto is_harmless = [&](const Instruction& instruction) {
    const auto* call = dyn_cast<CallBase>(&instruction);
    const Value* written = copy_length(instruction) ? call->getArgOperand(0)
                                                    : getLoadStorePointerOperand(&instruction);
    return is_quiet(instruction, quiet) ||
           (written && isa<AllocaInst>(getUnderlyingObject(written))) ||
           (call && role_of(*call) == Role::failure);
  };
  for (std::size_t before = SIZE_MAX; before != quiet.size();) {
    before = quiet.size();
    for (const Function& function : module) {
      if (!function.isDeclaration() && all_of(instructions(function), is_harmless))
        quiet.insert(&function);
    }
  }
  return quiet;
}

class Collapser {
 public:
  Collapser(Function& function, const Functions& quiet, Plan& plan)
      : function_(function), quiet_(quiet), plan_(plan), analyses_(function) {}

  void run() {
    // Not simplifyLoop, which may merge counted blocks away.
    for (Loop* loop : analyses_.loops.getLoopsInPreorder()) {
      if (!loop->getLoopPreheader())
        InsertPreheaderForLoop(loop, &analyses_.dominators, &analyses_.loops, nullptr, false);
      formDedicatedExitBlocks(loop, &analyses_.dominators, &analyses_.loops, nullptr, false);
    }
    for (Loop* loop : analyses_.loops)
      formLCSSARecursively(*loop, analyses_.dominators, &analyses_.loops, &analyses_.evolution);
    // Inner loops first, and earlier loops before the later ones that start where they end.
    const SmallVector<Loop*, 4> order = analyses_.loops.getLoopsInReverseSiblingPreorder();
    for (Loop* loop : reverse(order)) collapse(*loop);
  }

 private:
  // A loop that writes nothing may still load its bound anew in each iteration.
  bool hoist(Value* value, const Loop& loop) {
    auto* instruction = dyn_cast<Instruction>(value);
    if (!instruction || !loop.contains(instruction)) return true;
    if (isa<PHINode>(instruction) || isa<CallBase>(instruction) || isa<AllocaInst>(instruction))
      return false;
    bool invariant = analyses_.dominators.dominates(instruction->getParent(), loop.getLoopLatch());
    for (Value* operand : instruction->operand_values()) invariant &= hoist(operand, loop);
    if (invariant) instruction->moveBefore(loop.getLoopPreheader()->getTerminator());
    return invariant;
  }

  // The values that differ between iterations; none if a count or a call depends on one.
  std::optional<SetVector<Instruction*>> find_varying(const Loop& loop) const {
    SetVector<Instruction*> varying;
    for (PHINode& phi : loop.getHeader()->phis()) varying.insert(&phi);
    for (std::size_t i = 0; i < varying.size(); ++i) {
      Instruction* instruction = varying[i];
      const BasicBlock* block = instruction->getParent();
      // Whether arrays overlap is taken to be the same in every iteration.
      if (instruction->isTerminator() && block != loop.getLoopLatch() && !is_overlap_check(*block))
        return std::nullopt;
      const auto* call = dyn_cast<CallBase>(instruction);
      if (isa<StoreInst>(instruction) || (call && role_of(*call) != Role::pure))
        return std::nullopt;
      if (weights_.contains(instruction) || plan_.copies.contains(instruction)) return std::nullopt;
      for (User* user : instruction->users()) {
        if (loop.contains(cast<Instruction>(user))) varying.insert(cast<Instruction>(user));
      }
    }
    return varying;
  }

  bool has_effects(const Loop& loop) const {
    return any_of(loop.blocks(), [&](const BasicBlock* block) {
      return any_of(*block, [&](const Instruction& instruction) {
        return !is_quiet(instruction, quiet_) && !sets_temporary(instruction, analyses_.dominators);
      });
    });
  }

  void collapse(Loop& loop) {
    BasicBlock* latch = loop.getLoopLatch();
    if (!loop.isLoopSimplifyForm() || loop.getExitingBlock() != latch ||
        !isa<BranchInst>(latch->getTerminator()) || has_effects(loop))
      return;
    ScalarEvolution& evolution = analyses_.evolution;
    hoist(cast<BranchInst>(latch->getTerminator())->getCondition(), loop);
    evolution.forgetAllLoops();
    const std::optional<SetVector<Instruction*>> varying = find_varying(loop);
    const SCEV* repeats = evolution.getBackedgeTakenCount(&loop);
    Instruction* before = loop.getLoopPreheader()->getTerminator();
    SCEVExpander expander(evolution, function_.getDataLayout(), "trips");
    const auto is_known = [&](const SCEV* value) {
      return !isa<SCEVCouldNotCompute>(value) && evolution.isLoopInvariant(value, &loop) &&
             expander.isSafeToExpandAt(value, before);
    };
    if (!varying || !is_known(repeats)) return;

    std::vector<std::pair<PHINode*, const SCEV*>> final_values;
    for (PHINode& phi : loop.getExitBlock()->phis()) {
      auto* value = dyn_cast<Instruction>(phi.getIncomingValue(0));
      if (!value || phi.use_empty() || !varying->contains(value)) continue;
      if (!evolution.isSCEVable(value->getType())) return;
      final_values.emplace_back(&phi, evolution.getSCEVAtScope(value, loop.getParentLoop()));
      if (!is_known(final_values.back().second)) return;
    }
    for (const auto& [phi, value] : final_values)
      phi->setIncomingValue(0, expander.expandCodeFor(value, phi->getType(), before));

    IRBuilder<> builder(before);
    Value* last = builder.CreateZExtOrTrunc(
        expander.expandCodeFor(repeats, repeats->getType(), before), builder.getInt64Ty());
    Instruction* weight = BinaryOperator::CreateMul(PoisonValue::get(builder.getInt64Ty()),
                                                    builder.CreateAdd(last, builder.getInt64(1)),
                                                    "weight", before->getIterator());
    bool makes_calls = false;
    for (const BasicBlock* block : loop.blocks()) {
      plan_.weights.try_emplace(block, weight);
      makes_calls |= any_of(*block, [](const Instruction& instruction) {
        return isa<CallBase>(instruction) && role_of(cast<CallBase>(instruction)) == Role::program;
      });
    }
    weights_.insert(weight);
    plan_.collapsed.push_back({weight, loop.getExitBlock(), makes_calls});
    expander.clear();
    breakLoopBackedge(&loop, analyses_.dominators, evolution, analyses_.loops, nullptr);
  }

  Function& function_;
  const Functions& quiet_;
  Plan& plan_;
  LoopAnalyses analyses_;
  DenseSet<const Instruction*> weights_;
};

}  // namespace

void collapse_loops(Module& module, Plan& plan) {
  const Functions quiet = find_quiet(module);
  for (Function& function : module) {
    if (!function.isDeclaration()) Collapser(function, quiet, plan).run();
  }
}

}  // namespace lanewise::mpi::compiler
