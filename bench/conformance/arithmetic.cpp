// How accurate the approximations are (error/...), and how long each primitive takes for a whole
// warp on the best target (time/..., and masked/... with half of the lanes active).
#include <benchmark/benchmark.h>

#include <array>
#include <cmath>
#include <cstring>
#include <string>

#include "engine/arithmetic/error_bounds.hpp"

namespace lanewise::engine {
namespace {

constexpr u32 kErrorStride = 31;
constexpr std::size_t kChainLength = 32;
constexpr u32 kSlotBytes = kWarpSize * sizeof(u64);
constexpr u32 kSourceSlots = 4;
constexpr u32 kResultSlots = 4;

void measure_error(benchmark::State& state, const ErrorBound& bound) {
  double worst = 0;
  while (state.KeepRunning()) worst = worst_error(bound, kErrorStride);
  state.counters["log2_error"] = std::log2(worst);
  state.counters["log2_bound"] = bound.log2_of_bound;
}

void end_chain(const Op* /*op*/, std::byte* /*frame*/, LaneMask /*mask*/, const u64* /*uniforms*/,
               Context* /*context*/) {}

// A chain of independent operations on ordinary numbers, so the time is that of throughput.
void measure_time(benchmark::State& state, Primitive primitive, LaneMask mask) {
  alignas(64) std::byte frame[(kSourceSlots + kResultSlots) * kSlotBytes];
  for (std::size_t offset = 0; offset < sizeof frame; offset += sizeof(float)) {
    const float value = 1.0F + static_cast<float>(offset) / 4099;
    std::memcpy(frame + offset, &value, sizeof value);
  }
  std::array<Op, kChainLength + 1> chain;
  for (u32 i = 0; i < kChainLength; ++i) {
    chain[i] = {.handler = find_handler(primitive, 0, simd_targets().front()),
                .result = (kSourceSlots + i % kResultSlots) * kSlotBytes,
                .sources = {0, kSlotBytes, 2 * kSlotBytes, 3 * kSlotBytes}};
  }
  chain.back().handler = end_chain;
  while (state.KeepRunningBatch(kChainLength)) {
    chain[0].handler(chain.data(), frame, mask, nullptr, nullptr);
  }
}

void register_benchmarks() {
  for (const ErrorBound& bound : error_bounds::kAll) {
    const std::string name = std::string("error/") + bound.name;
    benchmark::RegisterBenchmark(name.c_str(), measure_error, bound)->Iterations(1);
  }
  for (std::size_t index = 0; index < kPrimitiveCount; ++index) {
    const auto primitive = static_cast<Primitive>(index);
    const std::string name(info(primitive).name);
    benchmark::RegisterBenchmark(("time/" + name).c_str(), measure_time, primitive, kAllLanes);
    benchmark::RegisterBenchmark(("masked/" + name).c_str(), measure_time, primitive, 0x5555'5555);
  }
}

}  // namespace
}  // namespace lanewise::engine

int main(int argc, char** argv) {
  lanewise::engine::register_benchmarks();
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
}
