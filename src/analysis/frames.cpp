#include "analysis/frames.hpp"

#include <algorithm>
#include <string_view>

namespace lanewise::analysis {
namespace {

constexpr std::size_t kCopiedSteps = 100'000;
constexpr unsigned kMaxCopyDepth = 8;

class FrameMaker {
 public:
  explicit FrameMaker(ModuleSsa& module) : module_(module) {}

  std::deque<Frame> make(ptx::FunctionId kernel) && {
    add(kernel, ptx::kNone);
    for (FrameId id = 0; id < frames_.size(); ++id) {
      const Ssa& ssa = frames_[id].ssa;
      for (StepId step = 0; step < ssa.steps.size(); ++step) {
        if (ssa.steps[step].kind != StepKind::instruction) continue;
        const ptx::Instruction& instruction = ssa.instruction_of(ssa.steps[step]);
        if (instruction.opcode == ptx::Opcode::call) connect({id, step}, instruction);
      }
    }
    return std::move(frames_);
  }

 private:
  FrameId add(ptx::FunctionId function, FrameId parent) {
    const Ssa& ssa = module_.function(function);
    frames_.push_back({function, ssa, ControlDivergence(ssa.flow), steps_, values_});
    parents_.push_back(parent);
    steps_ += ssa.steps.size();
    values_ += ssa.definitions.size();
    return frames_.size() - 1;
  }

  bool may_copy(ptx::FunctionId function, FrameId caller) {
    unsigned depth = 0;
    for (FrameId at = caller; at != ptx::kNone; at = parents_[at]) {
      if (frames_[at].function == function || ++depth > kMaxCopyDepth) return false;
    }
    const std::size_t size = module_.function(function).steps.size();
    if (size > budget_) return false;
    budget_ -= size;
    return true;
  }

  FrameId shared_frame(ptx::FunctionId function) {
    const auto [entry, is_new] = shared_.try_emplace(function);
    if (is_new) entry->second = add(function, ptx::kNone);
    return entry->second;
  }

  void connect(CallSite site, const ptx::Instruction& call) {
    const bool direct = call.operands[1].kind == ptx::Operand::Kind::function;
    std::vector<FrameId>& callees = frames_[site.frame].callees[site.step];
    for (const ptx::FunctionId target : module_.targets(call)) {
      if (!module_.module().functions[target].is_defined()) continue;
      callees.push_back(direct && may_copy(target, site.frame) ? add(target, site.frame)
                                                               : shared_frame(target));
      frames_[callees.back()].callers.push_back(site);
    }
  }

  ModuleSsa& module_;
  std::deque<Frame> frames_;
  std::vector<FrameId> parents_;
  std::map<ptx::FunctionId, FrameId> shared_;
  std::size_t budget_ = kCopiedSteps;
  std::uint32_t steps_ = 0;
  std::uint32_t values_ = 0;
};

}  // namespace

std::deque<Frame> make_frames(ModuleSsa& module, ptx::FunctionId kernel) {
  return FrameMaker(module).make(kernel);
}

bool calls_unknown_code(const ptx::Module& module, const ptx::Instruction& instruction) {
  if (instruction.opcode != ptx::Opcode::call) return false;
  const ptx::Operand& callee = instruction.operands[1];
  if (callee.kind != ptx::Operand::Kind::function) return false;
  constexpr std::string_view kPlain[] = {"vprintf", "malloc", "free", "__assertfail"};
  const ptx::Function& function = module.functions[callee.id];
  return !function.is_defined() && std::ranges::count(kPlain, function.name) == 0;
}

}  // namespace lanewise::analysis
