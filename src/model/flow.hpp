// How often each block of machine code runs, solved from the counts of the PTX.
//
// ptxas unrolls, hoists, predicates and expands, so the PTX line of an instruction is evidence and
// no more. Threads are conserved in the machine code's own graph; among the flows that conserve
// them, a linear program finds the one that disagrees least with that evidence. Code about which
// there is none, such as the slow path of a division, runs as little as it can.
#pragma once

#include <vector>

#include "profile/profile.hpp"
#include "sass/compile.hpp"

namespace lanewise::model {

// Finds the counts of a PTX instruction.
class PtxCounts {
 public:
  PtxCounts(const ptx::Module& module, const profile::KernelProfile& kernel);

  // Zeros for one that did not run.
  const engine::InstructionCounts& at(std::optional<ptx::Place> place) const;
  const ptx::Instruction& instruction(ptx::Place at) const { return instruction_at(module_, at); }

  // The lanes that went on past a conditional branch back to a loop's start, if it is such a one.
  std::optional<double> loop_exits(std::optional<ptx::Place> branch) const;

  // The lanes that entered the outermost loop around an instruction, if it is in one.
  std::optional<double> loop_entries(ptx::Place place) const;

  // Of all launches.
  double threads() const { return threads_; }
  double warps() const { return warps_; }

  // Equal if the threads and all counts of lanes and warps are.
  std::string digest() const;

 private:
  const ptx::Module& module_;
  std::vector<const engine::FunctionCounts*> functions_;
  std::vector<graph::CycleNest> loops_;  // by function, of the edges that were taken
  double threads_ = 0;
  double warps_ = 0;
};

struct BlockFlow {
  double lanes = 0;
  double warps = 0;
  std::vector<double> edges;  // the lanes that leave for each successor
};

// One for each of the kernel's blocks, summed over its launches.
std::vector<BlockFlow> solve_flow(const sass::Kernel& kernel, const PtxCounts& counts);

// The same, but equal code with equal counts is solved once in a process.
std::shared_ptr<const std::vector<BlockFlow>> solve_flow_once(const sass::Compiled& code,
                                                              const PtxCounts& counts);

inline bool is_back_edge(const graph::CycleNest& nest, graph::Node from, graph::Node to) {
  const graph::CycleId loop = nest.innermost[to];
  return loop != graph::kNoCycle && nest.cycles[loop].header == to && nest.contains(loop, from);
}

}  // namespace lanewise::model
