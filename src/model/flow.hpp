// How often each block of machine code runs, solved from the counts of the PTX.
//
// ptxas unrolls, hoists, predicates and expands, so the PTX line of an instruction is evidence and
// no more. Threads are conserved in the machine code's own graph; among the flows that conserve
// them, a linear program finds the one that disagrees least with that evidence. Code about which
// there is none, such as the slow path of a division, runs as little as it can.
#pragma once

#include <vector>

#include "model/machine_kernel.hpp"
#include "profile/profile.hpp"

namespace lanewise::model {

// Finds the counts of a PTX instruction.
class PtxCounts {
 public:
  PtxCounts(const ptx::Module& module, const profile::KernelProfile& kernel);

  // Zeros for one that did not run.
  const engine::InstructionCounts& at(const PtxPlace& place) const;
  const ptx::Instruction& instruction(const PtxPlace& place) const {
    return module_.functions[place.function].blocks[place.block].instructions[place.instruction];
  }

  // The lanes that went on past a conditional branch back to a loop's start, if it is such a one.
  std::optional<double> loop_exits(const PtxPlace& branch) const;

  // The lanes that entered the outermost loop around an instruction, if it is in one.
  std::optional<double> loop_entries(const PtxPlace& place) const;

  // Of all launches.
  double threads() const { return threads_; }
  double warps() const { return warps_; }

 private:
  const ptx::Module& module_;
  std::vector<const engine::FunctionCounts*> functions_;
  double threads_ = 0;
  double warps_ = 0;
};

struct BlockFlow {
  double lanes = 0;
  double warps = 0;
  std::vector<double> edges;  // the lanes that leave for each successor
};

// One for each of the kernel's blocks, summed over its launches.
std::vector<BlockFlow> solve_flow(const MachineKernel& kernel, const PtxCounts& counts);

}  // namespace lanewise::model
