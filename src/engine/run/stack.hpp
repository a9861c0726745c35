// Calls: their frames of registers, and their room in local memory.
#pragma once

#include <deque>
#include <vector>

#include "engine/run/context.hpp"

namespace lanewise::engine {

inline void zero_unwritten(const Routine& routine, std::byte* frame) {
  for (const Slot slot : routine.unwritten)
    std::memset(frame + slot.offset, 0, frame_bytes_of(slot.width));
}

// One host thread's activations of functions. The last one given back is the next one taken, so
// its frame is likely to be in the cache.
class Activations {
 public:
  explicit Activations(const Code& code) : code_(code), free_(code.routines.size()) {}

  Activation& take(std::uint32_t routine, LaneMask lanes) {
    if (free_[routine] == nullptr) [[unlikely]]
      add(routine);
    Activation& activation = *free_[routine];
    free_[routine] = activation.next_free;
    activation.lanes = lanes;
    zero_unwritten(code_.routines[routine], activation.frame);
    return activation;
  }

  void give_back(Activation& activation) {
    activation.next_free = std::exchange(free_[activation.routine], &activation);
  }

 private:
  void add(std::uint32_t routine);

  const Code& code_;
  std::deque<Activation> all_;
  std::vector<Activation*> free_;  // a list for each routine
};

// Lets an activation of the context's warp use local memory up to `local_end`. Faults if the
// thread's stack overflows.
void extend_stack(Context& context, Activation& activation, std::uint64_t local_end,
                  std::uint64_t stack_used, const ptx::Place& place, unsigned lane);

// Copies arguments or results between two frames of the context's warp.
void copy_between_frames(Context& context, LaneMask lanes, const Activation& from,
                         const std::vector<FrameRange>& sources, const Activation& to,
                         const std::vector<FrameRange>& targets);

}  // namespace lanewise::engine
