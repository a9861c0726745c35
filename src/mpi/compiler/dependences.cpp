#include "mpi/compiler/dependences.hpp"

#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>

#include "mpi/compiler/library.hpp"
#include "mpi/compiler/memory_dependences.hpp"
#include "mpi/compiler/message_dependences.hpp"

namespace lanewise::mpi::compiler {
namespace {

using namespace llvm;

constexpr std::int64_t kDescriptorBytes = 24 + 15 * 24;  // at Fortran's highest rank

Content content_of(const Instruction& access) {
  const MDNode* tag = access.getMetadata(LLVMContext::MD_tbaa);
  const auto* type =
      tag && tag->getNumOperands() > 1 ? dyn_cast<MDNode>(tag->getOperand(1)) : nullptr;
  const auto* name = type ? dyn_cast<MDString>(type->getOperand(0)) : nullptr;
  if (!name) return Content::any;
  if (is_contained({"double", "float"}, name->getString())) return Content::real;
  const bool is_other =
      is_contained({"int", "long", "long long", "short", "bool", "any pointer", "vtable pointer"},
                   name->getString());
  return is_other ? Content::other : Content::any;
}

class Builder {
 public:
  Builder(const Module& module, const PointsTo& points_to, const Control& control)
      : layout_(module.getDataLayout()),
        points_to_(points_to),
        control_(control),
        memory_(graph_, points_to) {
    for (const Function& function : module) {
      if (!function.isDeclaration()) add_function(function);
    }
    graph_.wishes.push_back(returned(*module.getFunction("main")));
    add_message_dependences(graph_, memory_, points_to, control);
    memory_.connect();
  }

  Dependences take() { return std::move(graph_); }

 private:
  Node node_in(DenseMap<const Value*, Node>& map, const Value& key, const Value* value = nullptr) {
    const auto [entry, is_new] = map.try_emplace(&key, 0);
    if (is_new) entry->second = add_node(graph_, value);
    return entry->second;
  }
  Node node(const Value& value) { return node_in(graph_.nodes, value, &value); }
  // That a block runs exactly when it should within its function, or a function within the run.
  Node runs(const Value& block_or_function) { return node_in(runs_, block_or_function); }
  Node returned(const Function& function) { return node_in(returned_, function); }

  void edge(Node from, Node to) { graph_.edges[from].push_back(to); }
  void uses(Node from, const Value* value) {
    if (isa<Instruction>(value) || isa<Argument>(value)) edge(from, node(*value));
  }
  void uses_operands(const Instruction& instruction) {
    for (const Value* operand : instruction.operand_values()) uses(node(instruction), operand);
  }
  void runs_exactly(Node from, const Instruction& instruction) {
    edge(from, runs(*instruction.getParent()));
    edge(from, runs(*instruction.getFunction()));
  }

  Access through(const Value* pointer, std::int64_t bytes, Content content = Content::any) const {
    return {points_to_.targets(*pointer), bytes, content};
  }
  void reads(const Instruction& at, const Access& access, std::optional<Node> reader = {}) {
    memory_.read(reader.value_or(node(at)), access, control_.period(at).last);
  }
  void writes(const Instruction& at, const Access& access, std::optional<Node> writer = {}) {
    memory_.write(writer.value_or(node(at)), access, control_.period(at).first);
  }
  void writes_array(const Instruction& at, const Access& access, bool is_real,
                    std::optional<Node> writer = {}) {
    writes(at, access, writer);
    if (!memory_.touches_array(access)) return;
    graph_.array_writes.push_back(writer.value_or(node(at)));
    if (is_real) graph_.real_array_writes.push_back(writer.value_or(node(at)));
  }

  // A write to the function's own variables matters only within one call of it.
  void takes_effect(const Instruction& instruction, const Value* pointer) {
    if (sets_temporary(instruction, control_.dominators(*instruction.getFunction()))) return;
    edge(node(instruction), runs(*instruction.getParent()));
    if (!isa<AllocaInst>(getUnderlyingObject(pointer)))
      edge(node(instruction), runs(*instruction.getFunction()));
  }

  void add_function(const Function& function) {
    for (const Argument& parameter : function.args()) node(parameter);
    for (const CallBase* call : control_.callers(function)) runs_exactly(runs(function), *call);
    for (const BasicBlock& block : function) {
      for (const BasicBlock* controller : control_.controllers(block)) {
        edge(runs(block), node(*controller->getTerminator()));
        edge(runs(block), runs(*controller));
      }
      for (const Instruction& instruction : block) add_instruction(instruction);
      if (block.getTerminator()->getNumSuccessors() < 2) continue;
      const bool is_plain =
          isa<BranchInst>(block.getTerminator()) || isa<SwitchInst>(block.getTerminator());
      (is_plain && !control_.is_in_irreducible_cycle(block) ? graph_.wishes : graph_.roots)
          .push_back(node(*block.getTerminator()));
    }
    for (const Loop* loop : control_.loops(function).getLoopsInPreorder()) {
      for (const BasicBlock* block : control_.deciders(*loop))
        graph_.roots.push_back(node(*block->getTerminator()));
    }
  }

  void add_instruction(const Instruction& instruction) {
    const Node self = node(instruction);
    if (const auto* call = dyn_cast<CallBase>(&instruction)) return add_call(*call);
    uses_operands(instruction);
    const auto bytes = [&](const Value* value) {
      return static_cast<std::int64_t>(
          layout_.getTypeStoreSize(value->getType()).getKnownMinValue());
    };
    if (const auto* load = dyn_cast<LoadInst>(&instruction)) {
      const StringRef name = load->getPointerOperand()->getName();
      if (name != "stderr" && name != "stdout")
        reads(*load, through(load->getPointerOperand(), bytes(load), content_of(*load)));
    } else if (const auto* store = dyn_cast<StoreInst>(&instruction)) {
      const Value* value = store->getValueOperand();
      const Type* type = value->getType();
      const bool is_real =
          type->isFPOrFPVectorTy() ||
          (type->isStructTy() && type->getStructElementType(0)->isFloatingPointTy());
      writes_array(*store, through(store->getPointerOperand(), bytes(value), content_of(*store)),
                   is_real);
      takes_effect(*store, store->getPointerOperand());
    } else if (isa<AtomicRMWInst>(instruction) || isa<AtomicCmpXchgInst>(instruction)) {
      reads(instruction, through(instruction.getOperand(0), bytes(instruction.getOperand(1))));
      writes(instruction, through(instruction.getOperand(0), bytes(instruction.getOperand(1))));
      runs_exactly(self, instruction);
    } else if (const auto* phi = dyn_cast<PHINode>(&instruction)) {
      add_phi(*phi);
    } else if (isa<ReturnInst>(instruction) && instruction.getNumOperands() > 0) {
      edge(returned(*instruction.getFunction()), self);
      edge(self, runs(*instruction.getParent()));
    }
  }

  // A phi depends on the branches that choose among its values. Whether a loop's header is entered
  // or repeated is not such a choice, so the two kinds of edges are looked at apart.
  void add_phi(const PHINode& phi) {
    const DominatorTree& dominators = control_.dominators(*phi.getFunction());
    for (const bool repeats : {false, true}) {
      SetVector<const BasicBlock*> choosers;
      SmallPtrSet<const Value*, 4> values;
      const BasicBlock* fork = nullptr;
      for (const BasicBlock* from : phi.blocks()) {
        if (dominators.dominates(phi.getParent(), from) != repeats) continue;
        choosers.insert(from);
        values.insert(phi.getIncomingValueForBlock(from));
        fork = fork ? dominators.findNearestCommonDominator(fork, from) : from;
      }
      for (std::size_t i = 0; values.size() > 1 && i < choosers.size(); ++i) {
        const BasicBlock& chooser = *choosers[i];
        if (!control_.is_error_check(chooser)) edge(node(phi), node(*chooser.getTerminator()));
        for (const BasicBlock* controller : control_.controllers(chooser)) {
          if (&chooser != fork && dominators.dominates(fork, controller))
            choosers.insert(controller);
        }
      }
    }
  }

  void add_program_call(const CallBase& call) {
    const Node self = node(call);
    const Node always = add_node(graph_);
    graph_.roots.push_back(always);
    if (control_.is_recursive(call)) edge(always, runs(*call.getParent()));
    if (points_to_.may_call_library(call)) {
      uses_operands(call);
      add_opaque_call(call, true);
    }
    for (const Function* callee : points_to_.callees(call)) {
      uses(always, call.getCalledOperand());
      edge(self, returned(*callee));
      if (points_to_.may_call_library(call)) edge(always, self);
      for (unsigned i = 0; i < call.arg_size(); ++i) {
        const Node parameter = i < callee->arg_size() ? node(*callee->getArg(i))
                                                      : node_in(variable_arguments_, *callee);
        uses(call.isByValArgument(i) ? always : parameter, call.getArgOperand(i));
      }
    }
  }

  // All of each object that an argument reaches.
  Access reach(const CallBase& call, unsigned argument) const {
    Access access{points_to_.beyond(call, argument)};
    if (call.getArgOperand(argument)->getType()->isPtrOrPtrVectorTy())
      append_range(access.targets, points_to_.targets(*call.getArgOperand(argument)));
    for (Target& target : access.targets) target.offset = kAnywhere;
    return access;
  }

  Access own_reach(const CallBase& call, unsigned argument) const {
    Access access = reach(call, argument);
    std::erase_if(access.targets,
                  [](const Target& target) { return target.object == kLibraryState; });
    return access;
  }

  void add_opaque_call(const CallBase& call, bool has_state) {
    for (unsigned i = 0; i < call.arg_size(); ++i) {
      const Access access = reach(call, i);
      reads(call, access);
      if (call.onlyReadsMemory() || call.onlyReadsMemory(i)) continue;
      if (isa<IntrinsicInst>(call)) {
        writes_array(call, access, call.getArgOperand(0)->getType()->isFPOrFPVectorTy());
      } else {
        writes(call, access);
      }
    }
    if (has_state) reads(call, {{{kLibraryState}}});
    if (call.onlyReadsMemory()) return;
    if (has_state) writes(call, {{{kLibraryState}}});
    runs_exactly(node(call), call);
    for (const Function* callback : points_to_.callbacks(call)) {
      edge(node(call), returned(*callback));
      edge(runs(*callback), node(call));
    }
  }

  void add_output(const CallBase& call, bool formats) {
    for (unsigned i = 0; i < call.arg_size(); ++i) reads(call, own_reach(call, i));
    edge(node(call), runs(*call.getParent()));
    // The library's own streams, such as std::cout, are never read back.
    const auto is_own = [](const Target& target) { return target.object != kLibraryState; };
    if (formats && any_of(points_to_.targets(*call.getArgOperand(0)), is_own)) {
      writes(call, own_reach(call, 0));
      takes_effect(call, call.getArgOperand(0));
    }
    if (control_.is_doomed(*call.getParent()))
      graph_.wishes.push_back(node(call));  // says why it fails
  }

  // Copying the elements matters only to who reads them; the shape may matter without them.
  void add_array_assignment(const CallBase& call) {
    const Node elements = add_node(graph_);
    edge(elements, node(call));
    reads(call, through(call.getArgOperand(1), kDescriptorBytes));
    reads(call, {points_to_.beyond(call, 1)}, elements);
    writes_array(call, {points_to_.beyond(call, 0)}, false, elements);
  }

  void add_call(const CallBase& call) {
    const Node self = node(call);
    const Role role = role_of(call);
    if (role == Role::program) return add_program_call(call);
    // A pruned predictor stops at a throw, so it does not need what is thrown.
    const bool throws = role == Role::failure && named_callee(call)->getName() == "__cxa_throw";
    if (role != Role::exit && !throws) uses_operands(call);
    if (const CallBase* opening = statement_of(call)) {
      edge(node(*opening), self);  // a statement runs whole or not at all
      for (const User* user : opening->users()) edge(self, node(*user));
    }
    const Value* first = call.arg_empty() ? nullptr : call.getArgOperand(0);
    switch (role) {
      case Role::mpi:
        graph_.sites.push_back({&call});
        if (!call.doesNotReturn()) runs_exactly(self, call);
        return graph_.roots.push_back(self);
      case Role::exit:
        if (isa<Instruction>(first) || isa<Argument>(first)) graph_.wishes.push_back(node(*first));
        [[fallthrough]];
      case Role::at_exit: runs_exactly(self, call); [[fallthrough]];
      case Role::failure: return graph_.roots.push_back(self);
      case Role::allocate_through_pointer:
        writes(call, through(first, sizeof(void*)));
        [[fallthrough]];
      case Role::reallocate:
      case Role::release:
      case Role::close:
        edge(self, runs(*call.getParent()));
        if (role != Role::close) runs_exactly(self, call);
        [[fallthrough]];
      case Role::allocate: return graph_.wishes.push_back(self);
      case Role::assign_array: add_array_assignment(call); [[fallthrough]];
      case Role::allocate_array:
      case Role::release_array:
      case Role::describe_array:
        if (role == Role::allocate_array || role == Role::release_array)
          graph_.wishes.push_back(self);
        reads(call, through(first, kDescriptorBytes));
        writes(call, through(first, kDescriptorBytes));
        return takes_effect(call, first);
      case Role::copy:
      case Role::fill: return add_copy(call, role == Role::copy);
      case Role::start_varargs:
        edge(self, node_in(variable_arguments_, *call.getFunction()));
        writes(call, through(first, 0));
        return takes_effect(call, first);
      case Role::output:
      case Role::format: return add_output(call, role == Role::format);
      case Role::random:
        reads(call, {{{kRandomState}}});
        writes(call, {{{kRandomState}}});
        return add_opaque_call(call, false);
      case Role::clock: graph_.clock_reads.push_back(self); [[fallthrough]];
      case Role::stateless:
      case Role::unknown: return add_opaque_call(call, role == Role::unknown);
      default: return add_stack_release(call);
    }
  }

  void add_copy(const CallBase& call, bool has_source) {
    const auto* length = dyn_cast<ConstantInt>(copy_length(call));
    const std::int64_t bytes = length ? length->getSExtValue() : 0;
    if (has_source) reads(call, through(call.getArgOperand(1), bytes));
    writes_array(call, through(call.getArgOperand(0), bytes, content_of(call)), false);
    takes_effect(call, call.getArgOperand(0));
    if (length) return;
    graph_.roots.push_back(add_node(graph_));  // its length is counted, like a loop's
    uses(graph_.roots.back(), copy_length(call));
  }

  // Arrays on the stack must be given back, if they are kept.
  void add_stack_release(const CallBase& call) {
    if (call.getIntrinsicID() != Intrinsic::stackrestore) return;
    for (const Instruction& instruction : instructions(call.getFunction())) {
      const auto* array = dyn_cast<AllocaInst>(&instruction);
      if (array && !array->isStaticAlloca()) edge(node(*array), node(call));
    }
  }

  const DataLayout& layout_;
  const PointsTo& points_to_;
  const Control& control_;
  Dependences graph_;
  MemoryDependences memory_;
  DenseMap<const Value*, Node> runs_;
  DenseMap<const Value*, Node> returned_;
  DenseMap<const Value*, Node> variable_arguments_;
};

}  // namespace

Dependences find_dependences(const Module& module, const PointsTo& points_to,
                             const Control& control) {
  return Builder(module, points_to, control).take();
}

Value* copy_length(const Instruction& instruction) {
  const auto* call = dyn_cast<CallBase>(&instruction);
  return call && is_contained({Role::copy, Role::fill}, role_of(*call)) ? call->getArgOperand(2)
                                                                        : nullptr;
}

}  // namespace lanewise::mpi::compiler
