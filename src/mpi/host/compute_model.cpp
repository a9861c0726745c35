#include "mpi/host/compute_model.hpp"

#include <cmath>
#include <unordered_map>
#include <utility>

namespace lanewise::mpi {
namespace {

constexpr double kLineBytes = 64;
constexpr double kPageBytes = 4096;
// A branch of unknown odds is mispredicted half as often as one that is known to be even.
constexpr double kEstimatedMispredictions = 0.5;

double core_seconds(const Block& block, const Machine& machine) {
  const Core& core = machine.core;
  const CoreCost& code = block.core;
  const MemoryChain& chain = block.chain;
  const double cycles = std::max({
      static_cast<double>(code.cycles),
      code.instructions / core.instructions_per_cycle,
      code.loads / core.loads_per_cycle,
      code.stores / core.stores_per_cycle,
      code.divides * core.divide_cycles + code.square_roots * core.square_root_cycles,
      chain.forwards * core.forward_latency + chain.adds * core.add_latency +
          chain.multiplies * core.multiply_latency + chain.divides * core.divide_latency +
          chain.others,
  });
  double nanoseconds =
      cycles / core.clock_ghz + block.copied_bytes / machine.memory.alone_gb_per_s.front();
  for (const std::string& call : code.library_calls) {
    if (const auto price = core.library_ns.find(call); price != core.library_ns.end())
      nanoseconds += price->second;
  }
  return nanoseconds * 1e-9;
}

// The indices are not known, so an access may hit the first cache or fall anywhere in its array.
// The geometric mean of those two costs is off by the least factor in the worse case.
double irregular_seconds(const Memory& memory, double array_bytes) {
  const double scattered =
      interpolate(memory.working_set_kib, memory.random_access_ns, array_bytes / 1024);
  return 1e-9 * std::sqrt(memory.random_access_ns.front() * scattered);
}

class RankPricer {
 public:
  RankPricer(const Program& program, const Trace& trace, const Machine& machine,
             const std::vector<double>& core_seconds, std::uint32_t rank, std::uint32_t neighbours)
      : program_(program),
        trace_(trace),
        machine_(machine),
        core_seconds_(core_seconds),
        rank_(trace.ranks[rank]),
        neighbours_(neighbours),
        ticks_(program.counters.size() + program.object_bytes.size()),
        executions_(program.blocks.size()),
        traffic_(program.object_bytes.size()),
        costs_(traffic_.size()) {}

  std::vector<float> price(Computation& totals) {
    count();
    find_working_sets();
    std::vector<double> block_seconds(executions_.size());
    for (std::size_t block = 0; block < executions_.size(); ++block) {
      if (executions_[block] == 0) continue;
      block_seconds[block] = seconds_of(block);
      totals.block_executions[block] += executions_[block];
      totals.block_seconds[block] += executions_[block] * block_seconds[block];
    }
    for (auto& [segment, value] : segments_) {
      const double repeats = std::exchange(value, 0);
      for (const Ticks& ticks : trace_.segments[segment]) {
        const auto count = static_cast<double>(ticks.count);
        if (ticks.counter < program_.counters.size()) {
          for (const Share& share : program_.counters[ticks.counter])
            value += count * share.executions * block_seconds[share.block];
        } else {
          const double faults =
              fault_seconds(ticks.counter - program_.counters.size(), ticks_[ticks.counter]) *
              count / ticks_[ticks.counter];
          value += faults;
          totals.page_fault_seconds += repeats * faults;
        }
      }
    }
    std::vector<float> seconds;
    seconds.reserve(rank_.events.size());
    for (const Event& event : rank_.events)
      seconds.push_back(static_cast<float>(segments_[event.segment]));
    for (std::size_t object = 0; object < traffic_.size(); ++object) {
      const double faults =
          fault_seconds(object, static_cast<double>(program_.object_bytes[object]));
      seconds.front() += static_cast<float>(faults);
      totals.page_fault_seconds += faults;
    }
    return seconds;
  }

 private:
  struct ObjectCost {
    double per_byte = 0;
    double per_irregular_access = 0;
  };

  void count() {
    for (const Event& event : rank_.events) ++segments_[event.segment];
    for (const auto& [segment, repeats] : segments_) {
      for (const Ticks& ticks : trace_.segments[segment])
        ticks_[ticks.counter] += repeats * static_cast<double>(ticks.count);
    }
    for (std::size_t counter = 0; counter < program_.counters.size(); ++counter) {
      if (ticks_[counter] == 0) continue;
      for (const Share& share : program_.counters[counter]) {
        const double executions = ticks_[counter] * share.executions;
        executions_[share.block] += executions;
        for (const Traffic& traffic : program_.blocks[share.block].traffic) {
          traffic_[traffic.object] +=
              executions * (traffic.streamed_bytes + traffic.irregular_accesses * kLineBytes);
        }
      }
    }
  }

  double size_of(std::size_t object) const {
    return static_cast<double>(program_.object_bytes[object] + rank_.heap_bytes[object]);
  }

  // Between two sweeps over one array, every array that is swept as often is touched whole, and
  // the others in proportion. That sum is the working set which decides where the array is found.
  void find_working_sets() {
    std::vector<std::size_t> used;
    for (std::size_t object = 0; object < traffic_.size(); ++object) {
      if (traffic_[object] > 0 && size_of(object) > 0) used.push_back(object);
    }
    for (const std::size_t object : used) {
      const double sweeps = traffic_[object] / size_of(object);
      double working_set = 0;
      for (const std::size_t other : used)
        working_set += std::min({size_of(other), traffic_[other], traffic_[other] / sweeps});
      costs_[object] = {seconds_per_byte(machine_, working_set, neighbours_),
                        irregular_seconds(machine_.memory, size_of(object))};
    }
  }

  double seconds_of(std::size_t number) const {
    const Block& block = program_.blocks[number];
    const Core& core = machine_.core;
    double memory = 0;
    for (const Traffic& traffic : block.traffic) {
      memory += traffic.streamed_bytes * costs_[traffic.object].per_byte +
                traffic.irregular_accesses * costs_[traffic.object].per_irregular_access;
    }
    double mispredictions = 0;
    if (const auto target = block.data_branch_target) {
      const double taken = std::min(executions_[*target] / executions_[number], 1.0);
      mispredictions = std::min(taken, 1 - taken) *
                       (program_.blocks[*target].estimated_by ? kEstimatedMispredictions : 1);
    }
    const double fullness =
        machine_.cores_per_node > 1 ? (neighbours_ - 1.0) / (machine_.cores_per_node - 1) : 0;
    const double slowdown = 1 + (core.full_node_slowdown - 1) * fullness;
    return std::max(core_seconds_[number] * slowdown, memory) +
           mispredictions * core.misprediction_cycles * 1e-9 / core.clock_ghz;
  }

  // Fresh memory faults only as far as it is touched.
  double fault_seconds(std::size_t object, double fresh_bytes) const {
    return std::min(fresh_bytes, traffic_[object]) / kPageBytes * machine_.memory.page_fault_us *
           1e-6;
  }

  const Program& program_;
  const Trace& trace_;
  const Machine& machine_;
  const std::vector<double>& core_seconds_;
  const RankTrace& rank_;
  std::uint32_t neighbours_;
  std::unordered_map<std::uint32_t, double> segments_;  // repeats at first, then seconds
  std::vector<double> ticks_;
  std::vector<double> executions_;
  std::vector<double> traffic_;  // bytes, by object
  std::vector<ObjectCost> costs_;
};

}  // namespace

Computation price_computation(const Program& program, const Trace& trace, const Machine& machine,
                              Placement placement) {
  std::vector<double> core(program.blocks.size());
  std::ranges::transform(program.blocks, core.begin(),
                         [&](const Block& block) { return core_seconds(block, machine); });
  Computation computation{{}, std::vector<double>(core.size()), std::vector<double>(core.size())};
  for (std::uint32_t rank = 0; rank < placement.ranks; ++rank) {
    computation.seconds.push_back(
        RankPricer(program, trace, machine, core, rank, placement.neighbours(rank))
            .price(computation));
  }
  return computation;
}

std::vector<double> rough_seconds_per_tick(const Program& program, const Machine& machine) {
  std::vector<double> seconds;
  for (const std::vector<Share>& shares : program.counters) {
    double& sum = seconds.emplace_back();
    for (const Share& share : shares)
      sum += share.executions * core_seconds(program.blocks[share.block], machine);
  }
  return seconds;
}

}  // namespace lanewise::mpi
