// What one thread block asks of the GPU, instruction by instruction.
#pragma once

#include <cstdint>
#include <vector>

#include "model/caches.hpp"
#include "model/pipes.hpp"

namespace lanewise::model {

// A kernel, compiled and counted: all that does not depend on a launch's shape. GPUs of one
// architecture share the machine code and its flow. An opcode without a cost is an InputError.
struct Subject {
  Subject(const Device& gpu, const ptx::Module& code, const profile::KernelProfile& counted);

  const Device& device;
  const ptx::Module& module;
  const profile::KernelProfile& kernel;
  PtxCounts counts;
  std::shared_ptr<const sass::Compiled> compiled;
  const sass::Kernel& machine;
  std::vector<Operation> operations;  // one for each machine instruction
  std::shared_ptr<const std::vector<BlockFlow>> solution;
  const std::vector<BlockFlow>& flows;
};

// The waste to leave out of a price.
enum class Without : std::uint8_t { nothing, divergence, uncoalesced_accesses, bank_conflicts };

struct InstructionDemand {
  double warps = 0;  // that execute it
  double lanes = 0;
  // Cycles of one SM's units, but bytes for L2 and DRAM, and cycles of one L2 slice for atomics.
  PerResource use{};
  double l1_bytes = 0;
  // For one execution: how long it holds its unit, and the chances that it must wait for a level.
  double service_cycles = 0;
  double l2_chance = 0;
  double dram_chance = 0;
};

// One for each machine instruction.
std::vector<InstructionDemand> block_demand(const Subject& subject,
                                            const profile::LaunchSample* sample,
                                            const Residency& residency, double block_threads,
                                            Without without);

}  // namespace lanewise::model
