// Turns the program's counters into the segments of the trace.
#include <algorithm>
#include <cstring>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "mpi/runtime/world.hpp"

namespace lanewise::mpi::runtime {
namespace {

std::uint32_t intern(const Segment& segment) {
  // The keys view the segments' own storage, which stays put when the list of them grows.
  static std::unordered_map<std::string_view, std::uint32_t> known;
  const auto view = [](const Segment& ticks) {
    return std::string_view(reinterpret_cast<const char*>(ticks.data()),
                            ticks.size() * sizeof(Ticks));
  };
  if (segment.empty()) return 0;
  if (const auto found = known.find(view(segment)); found != known.end()) return found->second;
  const auto index = static_cast<std::uint32_t>(world.trace.segments.size());
  known.emplace(view(world.trace.segments.emplace_back(segment)), index);
  return index;
}

void collect_group(std::uint64_t mark) {
  for (std::uint64_t i = mark * kCountersPerMark; i < (mark + 1) * kCountersPerMark; ++i) {
    const std::uint64_t count = std::exchange(world.image->counters[i], 0);
    if (count == 0) continue;
    self().clock += static_cast<double>(count) * world.settings.seconds_per_tick[i];
    add_ticks(i, count);
  }
}

}  // namespace

void add_ticks(std::uint64_t counter, std::uint64_t count) {
  Segment& pending = self().pending;
  if (pending.empty() || pending.back().counter < counter) {
    pending.push_back({counter, count});
    return;
  }
  const auto place = std::ranges::lower_bound(pending, counter, {}, &Ticks::counter);
  if (place->counter == counter) {
    place->count += count;
  } else {
    pending.insert(place, {counter, count});
  }
}

void collect_ticks() {
  std::uint8_t* marks = world.image->marks;
  const std::uint64_t mark_count = world.image->counter_count / kCountersPerMark + 1;
  for (std::uint64_t first = 0; first < mark_count; first += sizeof(std::uint64_t)) {
    std::uint64_t word = 0;
    std::memcpy(&word, marks + first, sizeof word);
    if (word == 0) continue;
    for (std::uint64_t mark = first; mark < first + sizeof word; ++mark) {
      if (std::exchange(marks[mark], 0) != 0) collect_group(mark);
    }
  }
}

std::size_t record(Event::Kind kind, std::uint32_t subject) {
  collect_ticks();
  std::vector<Event>& events = world.trace.ranks[self().number].events;
  events.push_back({kind, current_site(), intern(self().pending), subject});
  self().pending.clear();
  return events.size() - 1;
}

}  // namespace lanewise::mpi::runtime
