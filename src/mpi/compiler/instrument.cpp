// Adds the counters, and ties the program's calls to the runtime.
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

#include "mpi/compiler/counting.hpp"
#include "mpi/compiler/library.hpp"
#include "mpi/format/image.hpp"

namespace lanewise::mpi::compiler {
namespace {

using namespace llvm;

// Library functions with state that each rank must have to itself, and their stand-ins.
constexpr std::pair<const char*, const char*> kStandIns[] = {
    {"exit", "lanewise_exit"},
    {"_exit", "lanewise_exit"},
    {"_Exit", "lanewise_exit"},
    {"_FortranAExit", "lanewise_exit"},
    {"_FortranAStopStatement", "lanewise_stop"},
    {"_FortranAStopStatementText", "lanewise_stop_with_text"},
    {"_FortranAProgramEndStatement", "lanewise_end_program"},
    {"atexit", "lanewise_atexit"},
    {"__cxa_atexit", "lanewise_cxa_atexit"},
    {"__cxa_thread_atexit", "lanewise_cxa_atexit"},
    {"rand", "lanewise_random"},
    {"random", "lanewise_random"},
    {"srand", "lanewise_srandom"},
    {"srandom", "lanewise_srandom"},
    {"srand48", "lanewise_srand48"},
    {"drand48", "lanewise_drand48"},
    {"lrand48", "lanewise_lrand48"},
};

// Fortran statements that name a unit, and the argument that does.
std::optional<unsigned> unit_argument(StringRef name) {
  if (!name.consume_front("_FortranAioBegin")) return std::nullopt;
  if (name.starts_with("ExternalFormatted")) return 3;
  const bool first =
      name.starts_with("ExternalList") || name.starts_with("Unformatted") ||
      is_contained({"OpenUnit", "Close", "Flush", "Rewind", "Backspace", "Endfile", "InquireUnit"},
                   name);
  return first ? std::optional(0U) : std::nullopt;
}

// What the optimiser had proved of a function no longer holds of its predictor.
AttributeList calling_convention_only(LLVMContext& context, const AttributeList& attributes,
                                      unsigned arguments) {
  const auto filter = [&](AttributeSet set) {
    AttrBuilder kept(context);
    for (const auto kind :
         {Attribute::ByVal, Attribute::StructRet, Attribute::ZExt, Attribute::SExt,
          Attribute::InReg, Attribute::Nest, Attribute::AlwaysInline}) {
      if (set.hasAttribute(kind)) kept.addAttribute(set.getAttribute(kind));
    }
    for (const Attribute& attribute : set) {
      const bool aligns_copy =
          attribute.hasAttribute(Attribute::Alignment) && set.hasAttribute(Attribute::ByVal);
      if (attribute.isStringAttribute() || aligns_copy) kept.addAttribute(attribute);
    }
    return AttributeSet::get(context, kept);
  };
  std::vector<AttributeSet> parameters(arguments);
  for (unsigned i = 0; i < arguments; ++i) parameters[i] = filter(attributes.getParamAttrs(i));
  return AttributeList::get(context, filter(attributes.getFnAttrs()),
                            filter(attributes.getRetAttrs()), parameters);
}

class Instrumenter {
 public:
  Instrumenter(Module& module, const Plan& plan, Program& program)
      : module_(module), plan_(plan), program_(program), builder_(module.getContext()) {
    const std::uint64_t marks = (plan.shares.size() + plan.copies.size()) / kCountersPerMark + 1;
    counters_ = add_global("lanewise_counters",
                           ArrayType::get(builder_.getInt64Ty(), marks * kCountersPerMark));
    marks_ = add_global("lanewise_marks",
                        ArrayType::get(builder_.getInt8Ty(), marks + sizeof(std::uint64_t)));
    site_ = add_global("lanewise_site", builder_.getInt32Ty());
    weight_ = add_global("lanewise_weight", builder_.getInt64Ty());
    weight_->setInitializer(builder_.getInt64(1));
  }

  void run() {
    for (Function& function : module_) {
      if (function.isDeclaration()) continue;
      function.setAttributes(calling_convention_only(module_.getContext(), function.getAttributes(),
                                                     function.arg_size()));
      std::vector<CallBase*> calls;
      for (Instruction& instruction : instructions(function)) {
        if (auto* call = dyn_cast<CallBase>(&instruction)) calls.push_back(call);
      }
      count_blocks(function);
      for (CallBase* call : calls) adapt(*call);
    }
    for (const auto& [length, block] : plan_.copies) {
      builder_.SetInsertPoint(length->getNextNode());
      count({{block, 1}}, builder_.CreateMul(weight_of(*length->getParent()),
                                             builder_.CreateZExt(length, builder_.getInt64Ty())));
    }
    for (const Plan::Collapsed& loop : plan_.collapsed) apply_weight(loop);
  }

 private:
  GlobalVariable* add_global(const char* name, Type* type) {
    return new GlobalVariable(module_, type, false, GlobalValue::InternalLinkage,
                              Constant::getNullValue(type), name);
  }

  Value* weight_of(const BasicBlock& block) const {
    Instruction* weight = plan_.weights.lookup(&block);
    return weight ? weight : entry_weights_.at(block.getParent());
  }

  void count(std::vector<Share> shares, Value* amount) {
    const std::uint64_t counter = program_.counters.size();
    program_.counters.push_back(std::move(shares));
    Value* address = builder_.CreateConstGEP1_64(builder_.getInt64Ty(), counters_, counter);
    builder_.CreateStore(
        builder_.CreateAdd(builder_.CreateLoad(builder_.getInt64Ty(), address), amount), address);
    builder_.CreateStore(
        builder_.getInt8(1),
        builder_.CreateConstGEP1_64(builder_.getInt8Ty(), marks_, counter / kCountersPerMark));
  }

  void count_blocks(Function& function) {
    builder_.SetInsertPoint(&function.getEntryBlock(), function.getEntryBlock().begin());
    Instruction* weight = builder_.CreateLoad(builder_.getInt64Ty(), weight_);
    entry_weights_[&function] = weight;
    for (BasicBlock& block : function) {
      const auto shares = plan_.shares.find(&block);
      if (shares == plan_.shares.end()) continue;
      builder_.SetInsertPoint(block.isEntryBlock() ? weight->getNextNode()
                                                   : &*block.getFirstInsertionPt());
      count(shares->second, weight_of(block));
      for (const Share& share : shares->second) {
        const bool runs_each_time =
            share.block == plan_.numbers.at(&block) && !plan_.weights.contains(&block);
        if (!runs_each_time) program_.blocks[share.block].kept_fraction = 0;
      }
    }
  }

  void apply_weight(const Plan::Collapsed& loop) {
    Value* outer = weight_of(*loop.weight->getParent());
    loop.weight->setOperand(0, outer);
    if (!loop.makes_calls) return;
    builder_.SetInsertPoint(loop.weight->getNextNode());
    builder_.CreateStore(loop.weight, weight_);
    builder_.SetInsertPoint(&*loop.exit->getFirstInsertionPt());
    builder_.CreateStore(outer, weight_);
  }

  CallInst* call_runtime(const char* name, ArrayRef<Value*> arguments, Type* result = nullptr) {
    std::vector<Type*> types;
    for (const Value* argument : arguments) types.push_back(argument->getType());
    return builder_.CreateCall(
        module_.getOrInsertFunction(
            name, FunctionType::get(result ? result : builder_.getVoidTy(), types, false)),
        arguments);
  }

  void insert_after(CallBase& call) {
    auto* invoke = dyn_cast<InvokeInst>(&call);
    if (!invoke) return builder_.SetInsertPoint(call.getNextNode());
    BasicBlock* next = invoke->getNormalDest();
    if (!next->getSinglePredecessor()) next = SplitEdge(invoke->getParent(), next);
    builder_.SetInsertPoint(&*next->getFirstInsertionPt());
  }

  void report_allocation(CallBase& call, Role role) {
    const auto argument = [&](unsigned i) { return call.getArgOperand(i); };
    const StringRef name = named_callee(call)->getName();
    Value* object = builder_.getInt32(plan_.objects.at(&call));
    insert_after(call);
    if (role == Role::allocate_array) {
      call_runtime("lanewise_allocated_array", {object, argument(0)});
    } else if (role == Role::allocate_through_pointer) {
      call_runtime("lanewise_allocated",
                   {object, builder_.CreateLoad(builder_.getPtrTy(), argument(0)), argument(2)});
    } else {
      const bool size_first = name == "malloc" || name.starts_with("_Z");
      call_runtime("lanewise_allocated",
                   {object, &call,
                    name == "calloc" ? builder_.CreateMul(argument(0), argument(1))
                                     : argument(size_first ? 0 : 1)});
    }
  }

  void adapt(CallBase& call) {
    builder_.SetInsertPoint(&call);
    const Role role = role_of(call);
    const StringRef name = named_callee(call) ? named_callee(call)->getName() : "";
    if (role == Role::program)
      call.setAttributes(
          calling_convention_only(call.getContext(), call.getAttributes(), call.arg_size()));
    if (role == Role::mpi) builder_.CreateStore(builder_.getInt32(plan_.sites.at(&call)), site_);
    if (role == Role::mpi && !supported_mpi_call(name)) {
      call_runtime("lanewise_unsupported",
                   {builder_.CreateGlobalString(mpi_name(name), "", 0, &module_)});
      named_callee(call)->setLinkage(GlobalValue::ExternalWeakLinkage);
      named_callee(call)->setDSOLocal(false);
    }
    if (role == Role::release || role == Role::reallocate)
      call_runtime("lanewise_freed", {call.getArgOperand(0)});
    if (role == Role::release_array)
      call_runtime("lanewise_freed",
                   {builder_.CreateLoad(builder_.getPtrTy(), call.getArgOperand(0))});
    if (const std::optional<unsigned> unit = unit_argument(name)) {
      call.setArgOperand(
          *unit, call_runtime("lanewise_unit", {call.getArgOperand(*unit)}, builder_.getInt32Ty()));
    }
    if (plan_.objects.contains(&call)) report_allocation(call, role);
  }

  Module& module_;
  const Plan& plan_;
  Program& program_;
  IRBuilder<> builder_;
  GlobalVariable* counters_;
  GlobalVariable* marks_;
  GlobalVariable* site_;
  GlobalVariable* weight_;
  DenseMap<const Function*, Instruction*> entry_weights_;
};

void redirect(Module& module, const char* name, const char* stand_in) {
  Function* function = module.getFunction(name);
  if (!function || !function->isDeclaration()) return;
  function->replaceAllUsesWith(
      module.getOrInsertFunction(stand_in, function->getFunctionType()).getCallee());
}

}  // namespace

void instrument(Module& module, const Plan& plan, bool pruned, Program& program) {
  Instrumenter(module, plan, program).run();
  for (const auto& [name, stand_in] : kStandIns) redirect(module, name, stand_in);
  if (pruned) redirect(module, "__cxa_throw", "lanewise_throw");
}

}  // namespace lanewise::mpi::compiler
