#include "engine/decode/races.hpp"

#include <algorithm>

namespace lanewise::engine {

void mark_shared_races(MicroFunction& function, const std::vector<Site>& sites) {
  const auto has_shared = [&](const MicroSegment& segment, Micro::Kind kind) {
    return std::ranges::any_of(segment.micros, [&](const Micro& micro) {
      return micro.kind == kind && sites[micro.site].access.space == AccessSpace::shared;
    });
  };
  std::vector<const MicroSegment*> after_store;  // at their ends
  for (const MicroSegment& segment : function.segments) {
    if (has_shared(segment, Micro::Kind::store)) after_store.push_back(&segment);
  }
  std::vector<bool> is_reached(function.segments.size());
  while (!after_store.empty()) {
    const MicroSegment& from = *after_store.back();
    after_store.pop_back();
    if (from.exit == Exit::barrier) continue;
    for (const SegmentId id : from.successors) {
      if (is_reached[id]) continue;
      is_reached[id] = true;
      function.segments[id].may_race = has_shared(function.segments[id], Micro::Kind::load);
      after_store.push_back(&function.segments[id]);
    }
  }
}

}  // namespace lanewise::engine
