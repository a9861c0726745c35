#include "engine/decode/slots.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <queue>
#include <utility>

#include "engine/decode/liveness.hpp"

namespace lanewise::engine {
namespace {

constexpr std::uint32_t kLineBytes = 64;

constexpr std::uint32_t words_of(Width width) {
  return frame_bytes_of(width) / frame_bytes_of(Width::b32);
}

}  // namespace

// A linear scan, with a stack of free slots for each width and for temporaries.
FramePlan plan_frame(const MicroFunction& function) {
  const std::vector<Lifetime> lifetimes = find_lifetimes(function);
  FramePlan plan{std::vector<std::uint32_t>(lifetimes.size()), std::vector<bool>(lifetimes.size())};
  using Event = std::pair<std::uint32_t, std::uint32_t>;  // a time and a value
  std::vector<Event> births;
  for (std::uint32_t value = 0; value < lifetimes.size(); ++value) {
    if (lifetimes[value].first != ptx::kNone) births.emplace_back(lifetimes[value].first, value);
    plan.is_temporary[value] = !lifetimes[value].outlives_segment;
  }
  std::ranges::sort(births);

  std::array<std::array<std::vector<std::uint32_t>, 2>, 4> free_slots;
  const auto slots_like = [&](std::uint32_t value) -> std::vector<std::uint32_t>& {
    return free_slots[static_cast<int>(function.widths[value])][plan.is_temporary[value] ? 1 : 0];
  };
  std::priority_queue<Event, std::vector<Event>, std::greater<>> deaths;
  std::uint32_t live_words = 0;
  for (const auto& [birth, value] : births) {
    for (; !deaths.empty() && deaths.top().first < birth; deaths.pop()) {
      const std::uint32_t dead = deaths.top().second;
      slots_like(dead).push_back(plan.offsets[dead]);
      live_words -= words_of(function.widths[dead]);
    }
    const Width width = function.widths[value];
    std::vector<std::uint32_t>& slots = slots_like(value);
    if (slots.empty()) {  // predicates come a line at a time
      const std::uint32_t end = plan.bytes + std::max(frame_bytes_of(width), kLineBytes);
      for (; plan.bytes < end; plan.bytes += frame_bytes_of(width)) slots.push_back(plan.bytes);
    }
    plan.offsets[value] = slots.back();
    slots.pop_back();
    deaths.emplace(lifetimes[value].last, value);
    live_words += words_of(width);
    plan.most_live_words = std::max(plan.most_live_words, live_words);
    if (lifetimes[value].unwritten) plan.unwritten.push_back(plan.slot_of({value, width}));
  }
  // With an odd number of lines, the frames of neighbouring warps fall into different cache sets.
  plan.bytes |= kLineBytes;
  return plan;
}

}  // namespace lanewise::engine
