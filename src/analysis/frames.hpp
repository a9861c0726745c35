// The copies of functions that a kernel is analysed in.
//
// Each call gets a frame of its own, so that `f(tid)` does not spoil `f(n)`. Recursive, deeply
// nested and indirect calls, and all calls once a budget is spent, share one frame a function.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <vector>

#include "analysis/control_divergence.hpp"
#include "analysis/module_ssa.hpp"

namespace lanewise::analysis {

using FrameId = std::uint32_t;

struct CallSite {
  FrameId frame = 0;
  StepId step = 0;
};

struct Frame {
  ptx::FunctionId function = 0;
  const Ssa& ssa;
  ControlDivergence control;
  // The frames' steps, and their definitions, are numbered through.
  std::uint32_t first_step = 0;
  std::uint32_t first_value = 0;
  std::vector<CallSite> callers;
  std::map<StepId, std::vector<FrameId>> callees;

  // What its callers need to know.
  bool polls = false;
  Culprit split_meeting = kNoCulprit;  // only some lanes get to a barrier or warp operation
};

// The kernel's frame is the first.
std::deque<Frame> make_frames(ModuleSsa& module, ptx::FunctionId kernel);

// A call of a function without a body that is not one of the runtime's plain ones, such as vprintf.
bool calls_unknown_code(const ptx::Module& module, const ptx::Instruction& instruction);

}  // namespace lanewise::analysis
