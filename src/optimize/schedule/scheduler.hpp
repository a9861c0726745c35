// The schedules of a kernel, after Timm et al., "Feedback-Based Global Instruction Scheduling for
// GPGPU Applications", ICCSA 2012. Every genome stands for a legal one.
//
// A *treegion* is a tree of blocks in which only the root has other predecessors. A load may rise
// within its treegion, under the predicates of the branches that it passes. A load or a store may
// sink, with a copy on each way that needs it. Then each block is list-scheduled.
#pragma once

#include <cstdint>
#include <vector>

#include "optimize/races.hpp"
#include "optimize/schedule/dependences.hpp"
#include "optimize/schedule/spea2.hpp"
#include "transform/flow.hpp"

namespace lanewise::optimize {

using ptx::BlockId, ptx::RegisterId;

// Where one access can go.
struct Mobility {
  BlockId block = 0;
  std::uint32_t index = 0;
  Span span;              // in its own block
  std::uint8_t rise = 0;  // blocks, at most
  std::uint8_t sink = 0;
};

class Scheduler {
 public:
  // Both must outlive this. With `races`, which are the kernel's, no move can change how a race
  // between the lanes of a warp ends.
  Scheduler(const ptx::Module& module, const ptx::Function& kernel,
            const analysis::NoAlias& assertion = {}, const Races* races = nullptr);

  // Of the accesses that can move. Each has a gene: 0 is as early as can be, and 1 as late.
  const std::vector<Mobility>& mobilities() const { return mobilities_; }
  static constexpr double kStay = 0.5;

  // Loads spread over the independent work before them, after Kerns and Eggers, PLDI 1993.
  Genome balanced() const;

  // Whether the assertion shows some loads to read data that the kernel never writes.
  bool has_read_only_loads() const { return !read_only_.empty(); }

  // `read_only` marks those loads .nc, as __restrict__ would. Safe to call from several threads.
  ptx::Function decode(const Genome& genome, bool read_only = false) const;

  // The same genome under another assertion.
  Genome translate(const Genome& genome, const Scheduler& from) const;

 private:
  class Motion;

  void find_mobilities(BlockId id);

  const ptx::Function& kernel_;
  analysis::Aliases aliases_;
  bool may_race_;
  transform::Flow flow_;
  std::vector<BlockId> order_;   // parents first
  std::vector<BlockId> parent_;  // kNone for the root of a treegion
  std::vector<std::vector<RegisterId>> live_;
  std::vector<std::uint32_t> writes_;  // of each register
  std::vector<Mobility> mobilities_;
  std::vector<std::pair<BlockId, std::uint32_t>> read_only_;
};

}  // namespace lanewise::optimize
