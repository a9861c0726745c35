#include "model/predict.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <tuple>

#include "model/block_vectors.hpp"
#include "model/caveats.hpp"
#include "model/device_file.hpp"
#include "model/energy.hpp"
#include "model/timeline.hpp"
#include "model/timing.hpp"
#include "support/demangle.hpp"
#include "support/text.hpp"

namespace lanewise::model {
namespace {

constexpr double kLowestClockShare = 0.2;
constexpr int kClockSearchSteps = 12;

// Launches with one size of block, and grids within a factor of two of each other.
struct LaunchGroup {
  std::vector<const profile::LaunchShape*> shapes;
  double launches = 0;
  double blocks = 0;  // of all of them
  double instructions = 0;
  const profile::LaunchSample* sample = nullptr;
  Occupancy occupancy;
  Residency residency;

  double threads() const { return shapes.front()->block.count(); }
  double warps() const { return std::ceil(threads() / kWarpSize); }
};

const profile::LaunchSample* nearest_sample(const profile::KernelProfile& kernel,
                                            const LaunchGroup& group) {
  const auto found =
      std::ranges::min_element(kernel.samples, {}, [&](const profile::LaunchSample& sample) {
        return std::abs(std::log(sample.shape.blocks * group.launches / group.blocks)) +
               4 * std::abs(std::log(sample.shape.block.count() / group.threads())) +
               std::abs(std::log((sample.shape.warp_instructions + 1.0) /
                                 (group.instructions / group.launches + 1)));
      });
  return found == kernel.samples.end() ? nullptr : &*found;
}

void place_on_sms(const Subject& subject, const Options& options, LaunchGroup& group) {
  const Device& device = subject.device;
  const profile::LaunchShape& shape = *group.shapes.front();
  const sass::Resources& used = subject.compiled->resources;
  const BlockResources block{static_cast<std::uint32_t>(shape.block.count()), used.registers,
                             std::uint64_t{used.shared_bytes} + shape.dynamic_shared_bytes};
  group.occupancy = occupancy(device, block);
  if (group.occupancy.blocks_per_sm == 0) {
    throw InputError({},
                     fmt::format("{} does not fit the {}: a block has {} threads of {} registers, "
                                 "and {} bytes of shared memory",
                                 demangle(subject.kernel.name), device.product, block.threads,
                                 block.registers_per_thread, with_commas(block.shared_bytes)),
                     group.occupancy.limit == Occupancy::Limit::shared_memory
                         ? "use less shared memory, or choose another --gpu"
                         : "use smaller blocks, or __launch_bounds__ to cap the registers");
  }
  const double blocks = group.blocks / group.launches;
  const double resident =
      std::min<double>(group.occupancy.blocks_per_sm, std::ceil(blocks / device.sm_count));
  const double shared = std::min<double>(
      group.occupancy.blocks_per_sm * (block.shared_bytes + device.reserved_shared_bytes_per_block),
      device.shared_bytes_per_sm);
  group.residency = {
      blocks, group.warps() / subject.counts.warps(), resident,
      std::max(device.rates.l1_kib * 1024 - shared, device.rates.least_l1_kib * 1024),
      options.warm_cache};
}

std::vector<LaunchGroup> group_launches(const Subject& subject, const Options& options) {
  std::map<std::tuple<std::uint64_t, std::uint32_t, int>, LaunchGroup> groups;
  double instructions = 0;
  for (const profile::LaunchShape& shape : subject.kernel.shapes) {
    if (shape.launches == 0 || shape.blocks == 0) continue;
    LaunchGroup& group = groups[{shape.block.count(), shape.dynamic_shared_bytes,
                                 std::bit_width(shape.blocks / shape.launches)}];
    group.shapes.push_back(&shape);
    group.launches += shape.launches;
    group.blocks += shape.blocks;
    group.instructions += shape.warp_instructions;
    instructions += shape.warp_instructions;
  }
  std::vector<LaunchGroup> all;
  for (auto& [key, group] : groups) {
    group.sample = nearest_sample(subject.kernel, group);
    place_on_sms(subject, options, group);
    if (instructions > 0)
      group.residency.share = std::max(group.instructions, 1.0) / instructions / group.blocks;
    all.push_back(std::move(group));
  }
  return all;
}

// All of a kernel's launches, ready to be timed at any clock.
class Pricing {
 public:
  Pricing(const Subject& subject, const std::vector<LaunchGroup>& groups, Without without)
      : subject_(subject),
        groups_(groups),
        executed_(subject.operations.size()),
        waiting_(executed_.size()),
        uses_(executed_.size()) {
    for (const LaunchGroup& group : groups) {
      const std::vector<InstructionDemand> demands =
          block_demand(subject, group.sample, group.residency, group.threads(), without);
      const std::vector<double> intervals = issue_intervals(subject, demands);
      costs_.push_back(block_cost(subject, demands, intervals, group.sample, group.warps(),
                                  group.occupancy.blocks_per_sm));
      for (std::size_t i = 0; i < demands.size(); ++i)
        add(i, demands[i], intervals[i], group.blocks);
    }
  }

  // Sets the time, the energy and what explains them.
  void price(Prediction& prediction, double clock_mhz) const {
    const Device& device = subject_.device;
    LaunchTime sum;
    double launching = 0;
    double longest = -1;
    for (std::size_t g = 0; g < groups_.size(); ++g) {
      const double before = sum.cycles;
      for (const profile::LaunchShape* shape : groups_[g].shapes) {
        const double blocks = std::round(static_cast<double>(shape->blocks) / shape->launches);
        const LaunchTime time = launch_time(device, costs_[g], blocks, clock_mhz);
        sum.cycles += shape->launches * cycles_by(prediction.method, g, blocks, time, clock_mhz);
        sum.latency += shape->launches * time.latency;
        for (std::size_t k = 0; k < kResources; ++k) sum.busy[k] += shape->launches * time.busy[k];
        if (prediction.method == Method::full)
          launching += shape->launches * device.rates.launch_us * clock_mhz;
      }
      if (sum.cycles - before > longest) prediction.occupancy = groups_[g].occupancy;
      longest = std::max(longest, sum.cycles - before);
    }
    const double cycles = sum.cycles + launching;
    prediction.clock_mhz = clock_mhz;
    prediction.time_us = cycles / clock_mhz;
    prediction.energy_uj = energy_uj(device, events_, prediction.time_us, clock_mhz);
    for (std::size_t k = 0; k < kResources; ++k)
      prediction.utilization[k] = cycles > 0 ? std::min(sum.busy[k] / cycles, 1.0) : 0;
    // Of equally busy units the later is named, since it is the more specific.
    const auto busiest = std::max_element(sum.busy.rbegin(), sum.busy.rend());
    prediction.bound = launching > sum.cycles   ? Bound::launch
                       : sum.latency > *busiest ? Bound::latency
                                                : static_cast<Bound>(sum.busy.rend() - busiest - 1);
    // Integers are multiplied by FP32 lanes, and may be what fills them.
    const double multiplying =
        sum.busy[Bound::integer_multiply] * device.rates.integer_multiply / device.rates.fp32;
    if (prediction.bound == Bound::fp32 && 2 * multiplying > sum.busy[Bound::fp32])
      prediction.bound = Bound::integer_multiply;
    prediction.machine_instructions = events_.warp_instructions;
    prediction.flops = flops_;
    prediction.l2_bytes = events_.l2_bytes;
    prediction.dram_bytes = events_.dram_bytes;
  }

  // What the launches would still take if each thread had the GPU to itself.
  double chain_us(double clock_mhz) const {
    double time = 0;
    for (std::size_t g = 0; g < groups_.size(); ++g) {
      time += groups_[g].launches *
              (costs_[g].chain_cycles / clock_mhz + subject_.device.rates.launch_us);
    }
    return time;
  }

  std::vector<PricedInstruction> instructions(const Prediction& prediction) const {
    const bool waits = prediction.bound >= Bound::latency;
    PerResource all{};
    for (const PerResource& use : uses_) std::ranges::transform(all, use, all.begin(), std::plus());
    const double all_waiting = std::accumulate(waiting_.begin(), waiting_.end(), 0.0);
    const double idle = 1 - std::ranges::max(prediction.utilization);
    const double weights =
        std::accumulate(prediction.utilization.begin(), prediction.utilization.end(), idle);
    std::vector<PricedInstruction> priced;
    for (std::size_t i = 0; i < executed_.size(); ++i) {
      const sass::Instruction& instruction = subject_.machine.instructions[i];
      const auto share = [&](std::size_t k) { return all[k] > 0 ? uses_[i][k] / all[k] : 0; };
      const double wait = all_waiting > 0 ? waiting_[i] / all_waiting : 0;
      double time = idle * wait;
      for (std::size_t k = 0; k < kResources; ++k) time += prediction.utilization[k] * share(k);
      priced.push_back({to_string(instruction), instruction.from, executed_[i],
                        waits ? wait : share(static_cast<std::size_t>(prediction.bound)),
                        time / weights});
    }
    return priced;
  }

 private:
  void add(std::size_t index, const InstructionDemand& demand, double interval, double blocks) {
    const Operation& operation = subject_.operations[index];
    executed_[index] += demand.warps * blocks;
    waiting_[index] += demand.warps * blocks * interval;
    for (std::size_t k = 0; k < kResources; ++k) uses_[index][k] += demand.use[k] * blocks;
    flops_ += demand.lanes * blocks * operation.flops;
    events_.warp_instructions += demand.warps * blocks;
    events_.lane_operations += demand.lanes * blocks * operation.energy;
    events_.l1_bytes += demand.l1_bytes * blocks;
    events_.l2_bytes += demand.use[Bound::l2] * blocks;
    events_.dram_bytes += demand.use[Bound::dram] * blocks;
  }

  double cycles_by(Method method, std::size_t group, double blocks, const LaunchTime& full,
                   double clock_mhz) const {
    if (method == Method::full) return full.cycles;
    const Device& device = subject_.device;
    if (method == Method::roofline) {
      const PerResource& use = costs_[group].use;
      const double arithmetic =
          std::max({use[Bound::fp32], use[Bound::fp16], use[Bound::fp64], use[Bound::tensor]});
      return blocks * std::max(arithmetic / device.sm_count, use[Bound::dram] * clock_mhz * 1e6 /
                                                                 device.memory_bytes_per_second());
    }
    const profile::LaunchSample* sample = groups_[group].sample;
    if (sample == nullptr || sample->blocks.empty() || sample->basic_blocks.empty()) {
      throw InputError(
          {}, fmt::format("there are no block vectors of {}", demangle(subject_.kernel.name)),
          "use --model full, or profile the program again with -o");
    }
    return block_vector_cycles(subject_, *sample, blocks, costs_[group].slots,
                               method == Method::bbv_scheduled);
  }

  const Subject& subject_;
  const std::vector<LaunchGroup>& groups_;
  std::vector<BlockCost> costs_;
  Events events_;
  double flops_ = 0;
  std::vector<double> executed_;  // these three: by machine instruction
  std::vector<double> waiting_;
  std::vector<PerResource> uses_;
};

// A card that would draw too much lowers its clock until it does not.
void price_within_power_limit(const Pricing& pricing, const Device& device, double clock_mhz,
                              Prediction& prediction) {
  const double limit = device.rates.power_limit_w;
  pricing.price(prediction, clock_mhz);
  if (prediction.power_w() <= limit) return;
  double low = kLowestClockShare * clock_mhz;
  double high = clock_mhz;
  for (int step = 0; step < kClockSearchSteps; ++step) {
    pricing.price(prediction, (low + high) / 2);
    (prediction.power_w() > limit ? high : low) = prediction.clock_mhz;
  }
  pricing.price(prediction, low);
  prediction.energy_uj = std::min(prediction.energy_uj, limit * prediction.time_us);
}

}  // namespace

Prediction predict(const Device& device, const ptx::Module& module,
                   const profile::KernelProfile& kernel, const Options& options) {
  check_rates(device);
  if (kernel.functions.empty() || PtxCounts(module, kernel).warps() <= 0)
    throw InputError({}, fmt::format("{} has no counted launch to price", demangle(kernel.name)));
  return predict(Subject(device, module, kernel), options);
}

Prediction predict(const Subject& subject, const Options& options) {
  const Device& device = subject.device;
  const profile::KernelProfile& kernel = subject.kernel;
  const std::vector<LaunchGroup> groups = group_launches(subject, options);
  const sass::Resources& used = subject.compiled->resources;
  Prediction prediction{.gpu = device.name,
                        .name = kernel.name,
                        .validation = options.method == Method::full ? device.rates.validation : "",
                        .method = options.method,
                        .launches = kernel.totals.launches,
                        .registers = used.registers,
                        .shared_bytes = used.shared_bytes,
                        .stack_bytes = used.stack_bytes,
                        .code_hash = used.code_hash};
  const double clock_mhz =
      options.clock_mhz.value_or(device.boost_clock_mhz * device.rates.clock_ratio);
  const Pricing pricing(subject, groups, Without::nothing);
  price_within_power_limit(pricing, device, clock_mhz, prediction);
  add_caveats(subject, prediction);
  if (prediction.clock_mhz < clock_mhz) {
    prediction.notes.push_back(
        fmt::format("the power limit of {:g} W holds the clock at {:.0f} MHz",
                    device.rates.power_limit_w, prediction.clock_mhz));
  }
  if (!options.explain) return prediction;

  const auto time_without = [&](Without without) {
    Prediction other{.method = options.method};
    price_within_power_limit(Pricing(subject, groups, without), device, clock_mhz, other);
    return std::min(other.time_us, prediction.time_us);
  };
  prediction.instructions = pricing.instructions(prediction);
  const double chain_us = std::min(pricing.chain_us(prediction.clock_mhz), prediction.time_us);
  prediction.what_if = {std::max(time_without(Without::divergence), chain_us),
                        time_without(Without::uncoalesced_accesses),
                        time_without(Without::bank_conflicts)};
  return prediction;
}

}  // namespace lanewise::model
