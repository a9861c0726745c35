#include "engine/decode/liveness.hpp"

#include <algorithm>

#include "graph/liveness.hpp"

namespace lanewise::engine {

std::vector<Lifetime> find_lifetimes(const MicroFunction& function) {
  std::vector<Lifetime> lifetimes(function.widths.size());
  const auto extend = [&](std::uint32_t value, std::uint32_t time) {
    lifetimes[value].first = std::min(lifetimes[value].first, time);
    lifetimes[value].last = std::max(lifetimes[value].last, time);
  };
  graph::Mentions mentions(lifetimes.size());
  std::vector<std::uint32_t> starts{0};
  std::uint32_t time = 0;
  for (SegmentId id = 0; id < function.segments.size(); ++id) {
    const MicroSegment& segment = function.segments[id];
    for (const Micro& micro : segment.micros) {
      for (const Value source : micro.sources) {
        if (is_uniform(source)) continue;
        extend(source.id, time);
        mentions.read(source.id, id);
        // A collective reads its sources when its last member arrives.
        lifetimes[source.id].outlives_segment |=
            micro.kind == Micro::Kind::exit && segment.exit == Exit::collective;
      }
      for (const Value result : micro.results) {
        extend(result.id, time + 1);
        ++lifetimes[result.id].writes;
        mentions.write(result.id, id);
      }
      time += 2;
    }
    starts.push_back(time);
  }

  const graph::Graph predecessors = graph::reversed(function.graph());
  graph::for_each_live_in(predecessors, mentions, [&](std::uint32_t value, SegmentId id) {
    lifetimes[value].outlives_segment = true;
    lifetimes[value].unwritten |= id == 0;
    extend(value, starts[id]);
    for (const SegmentId before : predecessors[id]) extend(value, starts[before + 1] - 1);
  });
  return lifetimes;
}

}  // namespace lanewise::engine
