// What the engine counts while a kernel runs. The counts are of PTX instructions, and for a kernel
// without races they do not depend on the host, its SIMD target or its number of threads.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "ptx/module.hpp"

namespace lanewise::engine {

struct Code;

// One instruction's accesses to one state space. A generic access counts where its lanes land.
struct Traffic {
  std::uint64_t requests = 0;  // warp-level accesses with an active lane
  std::uint64_t passes = 0;    // 32-byte sectors (global, local), or wavefronts (shared)
  // The passes that these requests would take if their lanes' data lay side by side.
  std::uint64_t ideal_passes = 0;

  bool operator==(const Traffic&) const = default;
};

struct InstructionCounts {
  std::uint64_t warps = 0;      // times issued
  std::uint64_t lanes = 0;      // active lanes, summed; a false guard leaves a lane active
  std::uint64_t divergent = 0;  // issues of a conditional branch whose lanes disagreed
  Traffic global;
  Traffic shared;
  Traffic local;

  bool operator==(const InstructionCounts&) const = default;
};

// A divergent branch counts once on each edge that some lane takes.
struct EdgeCounts {
  ptx::BlockId from = 0;
  ptx::BlockId to = 0;
  std::uint64_t warps = 0;
  std::uint64_t lanes = 0;

  bool operator==(const EdgeCounts&) const = default;
};

struct BlockCounts {
  std::uint64_t warps = 0;
  std::uint64_t lanes = 0;
  std::vector<InstructionCounts> instructions;  // one for each of the block's

  bool operator==(const BlockCounts&) const = default;
};

struct FunctionCounts {
  ptx::FunctionId function = 0;
  std::vector<BlockCounts> blocks;  // one for each of the function's
  std::vector<EdgeCounts> edges;    // those that were taken, ordered by `from` and `to`

  bool operator==(const FunctionCounts&) const = default;
};

// Sums the launches of one kernel, in a compact form that is cheap to add to. Not thread-safe.
class Counters {
 public:
  // The functions that ran, the kernel first. The kernel's module must still be alive.
  std::vector<FunctionCounts> functions() const;

  // For the engine: `tallies` are laid out as `code` says.
  void add(const std::shared_ptr<const Code>& code, const std::vector<std::uint64_t>& tallies);

 private:
  std::shared_ptr<const Code> code_;
  std::vector<std::uint64_t> tallies_;
};

}  // namespace lanewise::engine
