#include "model/timing.hpp"

#include <algorithm>
#include <cmath>

namespace lanewise::model {
namespace {

// Units of one group are fed by one queue, and are in each other's way less than the groups are.
constexpr double kExponentInGroup = 8;

double soft_maximum(std::initializer_list<double> values, double exponent) {
  const double largest = std::max(values);
  if (largest <= 0) return 0;
  double sum = 0;
  for (const double value : values) sum += std::pow(value / largest, exponent);
  return largest * std::pow(sum, 1 / exponent);
}

// Cycles of one SM for each unit of `use`, when so many SMs share L2 and DRAM.
PerResource cycles_per_use(const Device& device, double sms, double clock_mhz) {
  const Rates& rates = device.rates;
  PerResource price;
  price.fill(1);
  price[Bound::l2] = std::max(1 / rates.l2_bytes_per_sm_cycle, sms / rates.l2_bytes_per_cycle);
  price[Bound::dram] =
      sms * clock_mhz * 1e6 / (device.memory_bytes_per_second() * rates.dram_efficiency);
  price[Bound::atomics] = sms;
  return price;
}

struct GroupCycles {
  double arithmetic = 0;
  double near_memory = 0;
  double far_memory = 0;
};

GroupCycles by_group(const PerResource& use, const PerResource& price) {
  const auto of = [&](Bound bound) { return use[bound] * price[bound]; };
  using enum Bound;
  const double pipes = std::max(
      {of(fp32), of(integer), of(integer_multiply), of(fp16), of(fp64), of(special), of(tensor)});
  // Shared memory is a part of L1.
  return {soft_maximum({of(issue), pipes, of(instruction_cache)}, kExponentInGroup),
          std::max({of(load_store), of(shared_memory) + of(l1), of(constant), of(texture)}),
          soft_maximum({of(l2), of(dram), of(atomics)}, kExponentInGroup)};
}

// The cycles of `resident` blocks on one SM, while the whole GPU runs `running`.
double wave_cycles(const Device& device, const BlockCost& block, double resident, double running,
                   double clock_mhz) {
  const double p = device.rates.overlap;
  const PerResource price = cycles_per_use(device, running / resident, clock_mhz);
  // Each warp stays with one scheduler, so the fullest one counts.
  const auto crowding = [&](double blocks) {
    const double each = blocks * block.warps / device.partitions_per_sm;
    return std::ceil(each) / each;
  };
  double alone = device.rates.block_cycles;
  for (const Phase& phase : block.phases) {
    const GroupCycles own = by_group(phase.use, price);
    const double units =
        soft_maximum({own.arithmetic * crowding(1), own.near_memory, own.far_memory}, p);
    alone +=
        soft_maximum({phase.latency, units}, block.warps > device.partitions_per_sm ? p : 4 * p);
  }
  const GroupCycles all = by_group(block.use, price);
  const auto more = [&](double one, double several) {
    return std::pow(std::max(std::pow(several, p) - std::pow(one, p), 0.0), 1 / p);
  };
  return soft_maximum(
      {alone, more(all.arithmetic * crowding(1), all.arithmetic * resident * crowding(resident)),
       more(all.near_memory, all.near_memory * resident),
       more(all.far_memory, all.far_memory * resident), running * device.rates.dispatch_cycles},
      p);
}

// How much longer a block's slowest warp runs than its average one, and how the blocks differ.
double note_unevenness(const profile::LaunchSample* sample, BlockCost& cost) {
  if (sample == nullptr) return 1;
  double sum = 0;
  double squares = 0;
  double largest = 0;
  double longest_warps = 0;
  for (const profile::BlockSample& block : sample->blocks) {
    const double work = block.warp_instructions;
    sum += work;
    squares += work * work;
    largest = std::max(largest, work);
    longest_warps += block.longest_warp;
  }
  if (sum == 0) return 1;
  const double mean = sum / sample->blocks.size();
  cost.unevenness = std::sqrt(std::max(squares / sample->blocks.size() - mean * mean, 0.0)) / mean;
  // The heaviest block of all is seldom among those followed.
  const profile::LaunchShape& shape = sample->shape;
  cost.largest = shape.warp_instructions == 0
                     ? largest / mean
                     : std::max(static_cast<double>(sample->largest_block) * shape.blocks /
                                    shape.warp_instructions,
                                1.0);
  return longest_warps / sum * std::ceil(sample->shape.block.count() / double{kWarpSize});
}

// The longest warp that was seen, over the average one.
double longest_warp(const profile::LaunchSample* sample, double warps) {
  if (sample == nullptr || sample->shape.warp_instructions == 0) return 1;
  return sample->longest_warp * warps * sample->shape.blocks / sample->shape.warp_instructions;
}

// By instruction: whether it is in a loop that some thread went round. If none is, all count.
std::vector<bool> find_repeated(const Subject& subject) {
  const std::vector<sass::Block>& blocks = subject.machine.blocks;
  const graph::CycleNest& nest = subject.machine.cycles;
  std::vector<bool> went_round(nest.cycles.size());
  for (graph::Node i = 0; i < blocks.size(); ++i) {
    for (std::size_t k = 0; k < blocks[i].successors.size(); ++k) {
      const graph::Node next = blocks[i].successors[k];
      if (subject.flows[i].edges[k] == 0 || !is_back_edge(nest, i, next)) continue;
      std::fill(went_round.begin() + nest.innermost[next],
                went_round.begin() + nest.cycles[nest.innermost[next]].descendants_end, true);
    }
  }
  std::vector<bool> repeated;
  for (graph::Node i = 0; i < blocks.size(); ++i) {
    const graph::CycleId loop = nest.innermost[i];
    repeated.resize(blocks[i].end, loop != graph::kNoCycle && went_round[loop]);
  }
  if (std::ranges::count(repeated, true) == 0) repeated.flip();
  return repeated;
}

// What the heaviest block does beyond the average one, it does in loops: a load that every thread
// waits for once is not repeated.
void add_heaviest(const Subject& subject, const std::vector<InstructionDemand>& demands,
                  const std::vector<double>& intervals, const profile::LaunchSample* sample,
                  double slowest, BlockCost& cost) {
  const std::vector<bool> repeated = find_repeated(subject);
  double all = 0;
  double in_loops = 0;
  for (std::size_t i = 0; i < demands.size(); ++i) {
    all += demands[i].warps;
    if (repeated[i]) in_loops += demands[i].warps;
  }
  const double scale = in_loops > 0 ? all / in_loops : 0;
  // Neither can have more than all of the launch's loop trips.
  const double blocks = sample != nullptr ? static_cast<double>(sample->shape.blocks) : 1;
  const double longest = std::max(longest_warp(sample, cost.warps), slowest * cost.largest);
  const double more_in_warp = std::min(scale * (longest - slowest), blocks * cost.warps);
  const double more_in_block = std::min(scale * (cost.largest - 1), blocks);
  cost.heaviest = cost.phases;
  auto phase = cost.heaviest.begin();
  for (const sass::Block& block : subject.machine.blocks) {
    double chain = 0;
    for (std::size_t i = block.first; i < block.end && demands[i].warps > 0; ++i) {
      const double latency = intervals[i] * demands[i].warps / cost.warps;
      chain += latency * (repeated[i] ? slowest + more_in_warp : slowest);
      if (repeated[i]) {
        phase->latency += latency * more_in_warp;
        for (std::size_t k = 0; k < kResources; ++k)
          phase->use[k] += demands[i].use[k] * more_in_block;
      }
      if (subject.machine.instructions[i].does(sass::Effect::barrier)) ++phase;
    }
    cost.chain_cycles = std::max(cost.chain_cycles, chain);
  }
}

double latency_of(const std::vector<Phase>& phases) {
  double cycles = 0;
  for (const Phase& phase : phases) cycles += phase.latency;
  return cycles;
}

}  // namespace

BlockCost block_cost(const Subject& subject, const std::vector<InstructionDemand>& demands,
                     const std::vector<double>& intervals, const profile::LaunchSample* sample,
                     double warps, double slots) {
  const Rates& rates = subject.device.rates;
  BlockCost cost{.phases = {{}}, .warps = warps, .slots = slots};
  const double slowest = note_unevenness(sample, cost);
  for (std::size_t i = 0; i < demands.size(); ++i) {
    const InstructionDemand& demand = demands[i];
    if (demand.warps == 0) continue;
    Phase& phase = cost.phases.back();
    phase.latency += intervals[i] * demand.warps / warps * slowest;
    for (std::size_t k = 0; k < kResources; ++k) {
      phase.use[k] += demand.use[k];
      cost.use[k] += demand.use[k];
    }
    cost.cold_code_cycles += std::min(demand.warps, 1.0) * rates.dram_cycles /
                             (rates.cold_fetch_bytes / sass::kInstructionBytes);
    if (subject.machine.instructions[i].does(sass::Effect::barrier)) cost.phases.emplace_back();
  }
  add_heaviest(subject, demands, intervals, sample, slowest, cost);
  return cost;
}

LaunchTime launch_time(const Device& device, const BlockCost& block, double blocks,
                       double clock_mhz) {
  const double sms = device.sm_count;
  const double waves = std::floor(blocks / (sms * block.slots));
  const double rest = blocks - waves * sms * block.slots;
  const double resident = std::min(std::ceil(blocks / sms), block.slots);
  double cycles = 0;
  if (waves > 0)
    cycles += waves * wave_cycles(device, block, block.slots, sms * block.slots, clock_mhz);
  if (rest > 0) cycles += wave_cycles(device, block, std::ceil(rest / sms), rest, clock_mhz);

  // The launch lasts as long as its unluckiest SM: the largest of many sums of `resident` blocks.
  if (block.largest > 1) {
    const double running = std::min(blocks, sms * resident);
    const double wave = wave_cycles(device, block, resident, running, clock_mhz);
    const double luck =
        std::sqrt(2 * std::log(std::min(blocks, sms)) / resident) * block.unevenness;
    const BlockCost heaviest{.phases = block.heaviest, .warps = block.warps};
    cycles = std::max(cycles + wave * std::min(luck, block.largest - 1),
                      wave_cycles(device, heaviest, 1, 1, clock_mhz));
  }
  // The first blocks take nobody's place.
  cycles -= std::min(device.rates.block_cycles, cycles / 2);

  LaunchTime time{cycles + block.cold_code_cycles};
  const double on_busiest = std::ceil(blocks / sms);
  const PerResource price = cycles_per_use(device, blocks / on_busiest, clock_mhz);
  for (std::size_t k = 0; k < kResources; ++k) time.busy[k] = block.use[k] * price[k] * on_busiest;
  time.latency = std::max(
      (device.rates.block_cycles + latency_of(block.phases)) * std::ceil(on_busiest / block.slots),
      latency_of(block.heaviest));
  return time;
}

}  // namespace lanewise::model
