#include "model/demand.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "profile/metrics.hpp"
#include "sass/operands.hpp"
#include "support/demangle.hpp"

namespace lanewise::model {
namespace {

using sass::Effect;
using sass::Path;

constexpr double kWavefrontBytes = 128;
constexpr double kSharedAtomicPasses = 2;  // a read and a write

bool uses_global(const sass::Instruction& instruction) {
  const Path path = instruction.info().path;
  return path == Path::global || path == Path::generic || path == Path::texture;
}

std::vector<Operation> operations_of(const sass::Kernel& kernel, const Device& device) {
  std::vector<Operation> operations;
  for (const sass::Instruction& instruction : kernel.instructions) {
    const std::optional<Operation> operation = operation_of(instruction, device.rates);
    if (!operation) {
      throw InputError({},
                       fmt::format("{} cannot be predicted for the {}: Lanewise knows no cost for "
                                   "the SASS opcode {}",
                                   demangle(kernel.name), device.product, instruction.name),
                       "choose another --gpu, or use the ptxas of CUDA 13");
    }
    operations.push_back(*operation);
  }
  return operations;
}

class DemandBuilder {
 public:
  DemandBuilder(const Subject& subject, const profile::LaunchSample* sample,
                const Residency& residency, double block_threads, Without without)
      : subject_(subject),
        rates_(subject.device.rates),
        instructions_(subject.machine.instructions),
        sample_(sample),
        residency_(residency),
        block_threads_(block_threads),
        without_(without),
        wavefront_cycles_(kWavefrontBytes / rates_.l1_bytes_per_cycle),
        demands_(instructions_.size()) {}

  std::vector<InstructionDemand> build() && {
    add_executions();
    traffic_ = global_traffic(subject_.device, subject_.module, subject_.kernel, sample_,
                              residency_, without_ == Without::uncoalesced_accesses);
    for (std::size_t i = 0; i < demands_.size(); ++i) {
      if (demands_[i].warps > 0) add_pipes(i);
    }
    add_traffic();
    add_instruction_fetch();
    return std::move(demands_);
  }

 private:
  // The executions of the machine instructions that stand for one PTX access.
  struct Copies {
    double warps = 0;
    std::vector<std::size_t> indices;
  };

  void add_executions() {
    const double full_warp = block_threads_ / std::ceil(block_threads_ / kWarpSize);
    for (std::size_t b = 0; b < subject_.flows.size(); ++b) {
      const BlockFlow& flow = subject_.flows[b];
      const double warps = without_ == Without::divergence
                               ? std::min(flow.warps, flow.lanes / full_warp)
                               : flow.warps;
      for (std::size_t i = subject_.machine.blocks[b].first; i < subject_.machine.blocks[b].end;
           ++i) {
        demands_[i].warps = warps * residency_.share;
        demands_[i].lanes = flow.lanes * residency_.share;
        if (warps == 0 || instructions_[i].info().path == Path::none) continue;
        Copies& copies = copies_[instructions_[i].from];
        copies.warps += demands_[i].warps;
        copies.indices.push_back(i);
      }
    }
  }

  void add_pipes(std::size_t index) {
    const Operation& operation = subject_.operations[index];
    InstructionDemand& demand = demands_[index];
    demand.use[Bound::issue] = demand.warps / subject_.device.partitions_per_sm;
    if (operation.pipe != Bound::issue)
      demand.use[operation.pipe] = demand.warps * operation.cycles;
    // Integers are multiplied by FP32 lanes.
    if (operation.pipe == Bound::integer_multiply)
      demand.use[Bound::fp32] = demand.use[operation.pipe] * rates_.integer_multiply / rates_.fp32;
    // A scheduler has its share of a pipe, unless the pipe has too few lanes to be shared out.
    const double partitions = subject_.device.partitions_per_sm;
    const bool is_common = operation.pipe == Bound::fp64 && rates_.fp64 < partitions;
    demand.service_cycles = operation.cycles * (is_common ? 1 : partitions);
    switch (instructions_[index].info().path) {
      case Path::none: break;
      case Path::constant: add_constant(index); break;
      case Path::local: add_local(index); break;
      case Path::shuffle: add_passes(index, Bound::shared_memory, demand.warps, 1); break;
      default: add_access(index);
    }
  }

  // A wide load takes the return path for longer, even if its lanes all want the same data.
  void add_passes(std::size_t index, Bound unit, double requests, double passes) {
    InstructionDemand& demand = demands_[index];
    const double cycles =
        std::max(passes, access_words(instructions_[index]) / 2.0) * wavefront_cycles_;
    demand.use[unit] += requests * cycles;
    demand.l1_bytes += requests * passes * kWavefrontBytes;
    demand.service_cycles = std::max(subject_.operations[index].cycles, cycles);
  }

  // A predicate may keep an instruction from making a request, and ptxas may have dropped copies.
  double requests_of(std::size_t index, const engine::Traffic& counted) const {
    const double copies = copies_.at(instructions_[index].from).warps;
    return demands_[index].warps * std::min(counted.requests * residency_.share / copies, 1.0);
  }

  void add_access(std::size_t index) {
    const sass::Instruction& instruction = instructions_[index];
    const bool is_atomic = instruction.does(Effect::atomic);
    const std::optional<ptx::Place>& from = instruction.from;
    if (!from) return;
    const engine::InstructionCounts& counts = subject_.counts.at(from);
    const profile::SiteSample* seen = find_site(sample_, from);
    if (counts.shared.requests != 0) {
      const bool is_ideal = without_ == Without::bank_conflicts;
      double passes =
          static_cast<double>(is_ideal ? counts.shared.ideal_passes : counts.shared.passes) /
          counts.shared.requests;
      if (is_atomic && seen != nullptr)
        passes = std::max(passes, static_cast<double>(seen->replays) / seen->requests);
      // Floats are added by a loop of compare-and-swap, from which one lane gets out in each round.
      if (instruction.has("SPIN")) passes *= (passes + 1) / 2;
      add_passes(index, Bound::shared_memory, requests_of(index, counts.shared),
                 passes * (is_atomic ? kSharedAtomicPasses : 1));
    }
    if (const auto site = traffic_.find(*from);
        site != traffic_.end() && uses_global(instruction)) {
      const double passes = is_atomic ? 1 : site->second.passes;
      add_passes(index, Bound::l1, requests_of(index, counts.global),
                 std::max(passes, site->second.lines / rates_.l1_lines_per_cycle));
    }
    if (counts.local.requests != 0) add_local(index);
  }

  void add_constant(std::size_t index) {
    InstructionDemand& demand = demands_[index];
    const profile::SiteSample* seen = find_site(sample_, instructions_[index].from);
    const double addresses =
        seen != nullptr ? static_cast<double>(seen->replays) / seen->requests : 1;
    const double miss =
        seen != nullptr ? miss_rate(sample_->constant_bytes, 2 * rates_.constant_cache_kib * 1024)
                        : 0;
    demand.service_cycles =
        addresses * (rates_.constant_hit_cycles + miss * rates_.constant_miss_cycles);
    demand.use[Bound::constant] = demand.warps * demand.service_cycles;
  }

  // Spills are not in the PTX, and ptxas may keep a local array in registers, so local memory is
  // priced from the machine code and the size of the frame.
  void add_local(std::size_t index) {
    const sass::Instruction& instruction = instructions_[index];
    InstructionDemand& demand = demands_[index];
    const engine::Traffic& counted = subject_.counts.at(instruction.from).local;
    const double rows = access_words(instruction);
    const double scatter = counted.ideal_passes != 0 && without_ != Without::uncoalesced_accesses
                               ? static_cast<double>(counted.passes) / counted.ideal_passes
                               : 1;
    const double requests = counted.requests != 0 ? requests_of(index, counted) : demand.warps;
    add_passes(index, Bound::l1, requests, rows * scatter);
    const double frames =
        subject_.compiled->resources.stack_bytes * block_threads_ * residency_.blocks_per_sm;
    const double sms = std::min<double>(subject_.device.sm_count, residency_.blocks);
    demand.l2_chance = miss_rate(frames, residency_.l1_bytes);
    demand.dram_chance =
        demand.l2_chance * miss_rate(frames * sms, subject_.device.l2_bytes * rates_.l2_usable);
    const double bytes = requests * demand.lanes / demand.warps * (4 * rows) * scatter;
    demand.use[Bound::l2] += bytes * (instruction.does(Effect::reads) ? demand.l2_chance : 1);
    demand.use[Bound::dram] += bytes * demand.dram_chance;
  }

  // An access that ptxas merged into another still needs its data; the one before it is charged.
  void add_traffic() {
    const auto has_global = [&](const Copies& copies) {
      return uses_global(instructions_[copies.indices.front()]);
    };
    const auto first =
        std::ranges::find_if(copies_, [&](const auto& each) { return has_global(each.second); });
    if (first == copies_.end()) return;
    const Copies* charged = &first->second;
    for (const auto& [place, traffic] : traffic_) {
      const auto own = copies_.find(place);
      if (own != copies_.end() && has_global(own->second)) charged = &own->second;
      const double sectors_in_line =
          std::max(subject_.counts.at(place).global.passes * residency_.share / traffic.requests /
                       traffic.lines,
                   1.0);
      const double lines = sectors_in_line * std::min(traffic.requests, charged->warps);
      for (const std::size_t index : charged->indices) {
        InstructionDemand& demand = demands_[index];
        const double share = demand.warps / charged->warps;
        demand.use[Bound::l2] += share * traffic.l2_sectors * kSectorBytes;
        demand.use[Bound::dram] += share * traffic.dram_sectors * kSectorBytes;
        demand.l2_chance = std::min(demand.l2_chance + traffic.l2_sectors / lines, 1.0);
        demand.dram_chance =
            std::min(demand.dram_chance + traffic.dram_sectors / lines, demand.l2_chance);
        if (!instructions_[index].does(Effect::atomic)) continue;
        const double turns = is_aggregated(index) ? 1 : traffic.passes;
        demand.use[Bound::atomics] += share * traffic.hot_atomics * (turns + rates_.atomic_cycles);
      }
    }
  }

  // ptxas lets one lane do an atomic for all where they share its address, after a vote.
  bool is_aggregated(std::size_t atomic) const {
    if (instructions_[atomic].guard == sass::kNoRegister) return false;
    const sass::Block& block = subject_.machine.blocks[subject_.machine.block_of(atomic)];
    return std::any_of(&instructions_[block.first], &instructions_[atomic],
                       [](const sass::Instruction& each) { return each.does(Effect::votes); });
  }

  // Code that outgrows the cache is fetched again for each pass of a block through it.
  void add_instruction_fetch() {
    double executed = 0;
    for (const InstructionDemand& demand : demands_) executed += demand.warps;
    const double warps = std::ceil(block_threads_ / kWarpSize);
    double hot_bytes = 0;
    for (const InstructionDemand& demand : demands_)
      hot_bytes += demand.warps * demands_.size() * 10 >= executed ? sass::kInstructionBytes : 0;
    const double miss = miss_rate(hot_bytes, rates_.instruction_cache_kib * 1024);
    for (InstructionDemand& demand : demands_) {
      demand.use[Bound::instruction_cache] =
          demand.warps / warps * miss * sass::kInstructionBytes / rates_.fetch_bytes_per_cycle;
    }
  }

  const Subject& subject_;
  const Rates& rates_;
  const std::vector<sass::Instruction>& instructions_;
  const profile::LaunchSample* sample_;
  const Residency& residency_;
  double block_threads_;
  Without without_;
  double wavefront_cycles_;
  std::vector<InstructionDemand> demands_;
  std::map<std::optional<ptx::Place>, Copies> copies_;
  std::map<ptx::Place, SiteTraffic> traffic_;
};

}  // namespace

Subject::Subject(const Device& gpu, const ptx::Module& code, const profile::KernelProfile& counted)
    : device(gpu),
      module(code),
      kernel(counted),
      counts(code, counted),
      compiled(sass::compile(code, counted.functions.at(0).function, gpu.architecture)),
      machine(compiled->kernel),
      operations(operations_of(machine, gpu)),
      solution(solve_flow_once(*compiled, counts)),
      flows(*solution) {}

std::vector<InstructionDemand> block_demand(const Subject& subject,
                                            const profile::LaunchSample* sample,
                                            const Residency& residency, double block_threads,
                                            Without without) {
  return DemandBuilder(subject, sample, residency, block_threads, without).build();
}

}  // namespace lanewise::model
