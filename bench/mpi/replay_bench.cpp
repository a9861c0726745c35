// Events a second through the replay, on a three-dimensional halo exchange with a global sum.
#include <benchmark/benchmark.h>

#include <array>
#include <numeric>

#include "mpi/host/replay.hpp"

namespace lanewise::mpi {
namespace {

constexpr std::uint32_t kSteps = 50;
constexpr std::uint32_t kFaces = 6;

std::uint32_t neighbour(std::uint32_t rank, std::uint32_t face, std::uint32_t edge) {
  std::array<std::uint32_t, 3> place{rank % edge, rank / edge % edge, rank / edge / edge};
  place[face / 2] = (place[face / 2] + (face % 2 == 0 ? 1 : edge - 1)) % edge;
  return (place[2] * edge + place[1]) * edge + place[0];
}

Trace halo_trace(std::uint32_t edge, std::uint64_t bytes, bool rendezvous) {
  const std::uint32_t ranks = edge * edge * edge;
  Trace trace{.ranks = std::vector<RankTrace>(ranks),
              .communicators = {std::vector<std::uint32_t>(ranks)}};
  std::iota(trace.communicators[0].begin(), trace.communicators[0].end(), 0);
  for (std::uint32_t step = 0; step < kSteps; ++step) {
    const auto message = [&](std::uint32_t from, std::uint32_t face) {
      return (step * ranks + from) * kFaces + face;
    };
    for (std::uint32_t rank = 0; rank < ranks; ++rank) {
      std::vector<Event>& events = trace.ranks[rank].events;
      for (const auto& [receive, send] :
           {std::pair(Event::Kind::receive, Event::Kind::send),
            {Event::Kind::finish_receive, Event::Kind::finish_send}}) {
        for (std::uint32_t face = 0; face < kFaces; ++face) {
          events.push_back({receive, 0, 0, message(neighbour(rank, face, edge), face ^ 1)});
          events.push_back({send, 0, 0, message(rank, face)});
        }
      }
      for (std::uint32_t face = 0; face < kFaces; ++face)
        trace.messages.push_back({rank, neighbour(rank, face, edge), bytes, rendezvous});
      events.push_back({Event::Kind::collective, 0, 0, step});
    }
    trace.collectives.push_back({CollectiveKind::allreduce, 0, 0, sizeof(double)});
  }
  for (RankTrace& rank : trace.ranks) rank.events.push_back({Event::Kind::end});
  return trace;
}

void replay_halo(benchmark::State& state) {
  const Machine machine = load_machine("infiniband");
  const auto bytes = static_cast<std::uint64_t>(state.range(1));
  const Trace trace = halo_trace(static_cast<std::uint32_t>(state.range(0)), bytes,
                                 bytes > LogGP(machine.between_nodes).eager_limit);
  const auto ranks = static_cast<std::uint32_t>(trace.ranks.size());
  const std::size_t events = trace.ranks[0].events.size();
  const std::vector<std::vector<float>> compute(ranks, std::vector<float>(events, 1e-6F));
  for ([[maybe_unused]] auto iteration : state) {
    benchmark::DoNotOptimize(replay(trace, compute, machine, {ranks, machine.cores_per_node}, 1));
  }
  state.SetItemsProcessed(state.iterations() * static_cast<std::int64_t>(ranks * events));
}
BENCHMARK(replay_halo)
    ->ArgNames({"edge", "bytes"})
    ->ArgsProduct({{4, 16}, {2048, 1 << 17}})
    ->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace lanewise::mpi
