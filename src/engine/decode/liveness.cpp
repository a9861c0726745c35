#include "engine/decode/liveness.hpp"

#include <algorithm>

namespace lanewise::engine {
namespace {

struct Mentions {
  std::vector<SegmentId> exposed;  // read there before any write
  std::vector<SegmentId> written;
};

void extend(Lifetime& lifetime, std::uint32_t time) {
  lifetime.first = std::min(lifetime.first, time);
  lifetime.last = std::max(lifetime.last, time);
}

void note(std::vector<SegmentId>& segments, SegmentId segment) {
  if (segments.empty() || segments.back() != segment) segments.push_back(segment);
}

}  // namespace

std::vector<Lifetime> find_lifetimes(const MicroFunction& function) {
  std::vector<Lifetime> lifetimes(function.widths.size());
  std::vector<Mentions> mentions(lifetimes.size());
  std::vector<std::uint32_t> starts{0};
  std::uint32_t time = 0;
  for (SegmentId id = 0; id < function.segments.size(); ++id) {
    const MicroSegment& segment = function.segments[id];
    for (const Micro& micro : segment.micros) {
      for (const Value source : micro.sources) {
        if (is_uniform(source)) continue;
        extend(lifetimes[source.id], time);
        Mentions& own = mentions[source.id];
        if (own.written.empty() || own.written.back() != id) note(own.exposed, id);
        // A collective reads its sources when its last member arrives.
        lifetimes[source.id].outlives_segment |=
            micro.kind == Micro::Kind::exit && segment.exit == Exit::collective;
      }
      for (const Value result : micro.results) {
        extend(lifetimes[result.id], time + 1);
        ++lifetimes[result.id].writes;
        note(mentions[result.id].written, id);
      }
      time += 2;
    }
    starts.push_back(time);
  }

  // Each value is followed backwards from its exposed reads to its writes.
  const graph::Graph predecessors = graph::reversed(function.graph());
  std::vector<std::uint32_t> written(function.segments.size(), ptx::kNone);
  std::vector<std::uint32_t> live_in(function.segments.size(), ptx::kNone);
  for (std::uint32_t value = 0; value < lifetimes.size(); ++value) {
    std::vector<SegmentId>& pending = mentions[value].exposed;
    if (pending.empty()) continue;
    Lifetime& lifetime = lifetimes[value];
    lifetime.outlives_segment = true;
    for (const SegmentId id : mentions[value].written) written[id] = value;
    for (const SegmentId id : pending) live_in[id] = value;
    while (!pending.empty()) {
      const SegmentId id = pending.back();
      pending.pop_back();
      extend(lifetime, starts[id]);
      lifetime.unwritten |= id == 0;
      for (const SegmentId before : predecessors[id]) {
        extend(lifetime, starts[before + 1] - 1);
        if (written[before] == value || live_in[before] == value) continue;
        live_in[before] = value;
        pending.push_back(before);
      }
    }
  }
  return lifetimes;
}

}  // namespace lanewise::engine
