// Reading and writing registers one lane at a time, for what has no vector code.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string>

#include "engine/code.hpp"

namespace lanewise::engine {

template <typename T>
using PerLane = std::array<T, kWarpSize>;

constexpr LaneMask lane_bit(unsigned lane) { return LaneMask{1} << lane; }
constexpr unsigned first_lane(LaneMask mask) { return std::countr_zero(mask); }
constexpr LaneMask first_lanes(unsigned count) {
  return count >= kWarpSize ? kAllLanes : lane_bit(count) - 1;
}

// Plain x86-64 has no instruction for this, and std::popcount would be a call.
constexpr unsigned count_lanes(LaneMask mask) {
  mask -= (mask >> 1) & 0x55555555;
  mask = (mask & 0x33333333) + ((mask >> 2) & 0x33333333);
  return (((mask + (mask >> 4)) & 0x0F0F0F0F) * 0x01010101) >> 24;
}

// for (const unsigned lane : LanesOf{mask})
struct LanesOf {
  LaneMask mask;

  LanesOf begin() const { return *this; }
  static LanesOf end() { return {0}; }
  unsigned operator*() const { return first_lane(mask); }
  void operator++() { mask &= mask - 1; }
  bool operator==(const LanesOf&) const = default;
};

// "lanes 3, 16-31", for messages.
std::string describe_lanes(LaneMask mask, const char* noun = "lane");

// What a running function sees: its frame and its block's uniforms.
struct Registers {
  std::byte* frame;
  const std::uint64_t* uniforms;

  template <typename T>
  T* lanes(Slot slot) const {
    return reinterpret_cast<T*>(frame + slot.offset);
  }

  LaneMask predicate(Slot slot) const {
    return slot.uniform ? 0 - static_cast<LaneMask>(uniforms[slot.offset]) : *lanes<LaneMask>(slot);
  }

  std::uint64_t read(Slot slot, unsigned lane) const {
    if (slot.uniform) return uniforms[slot.offset];
    if (slot.width == Width::b1) return (predicate(slot) >> lane) & 1;
    return slot.width == Width::b32 ? lanes<std::uint32_t>(slot)[lane]
                                    : lanes<std::uint64_t>(slot)[lane];
  }

  void write_predicate(Slot slot, LaneMask mask, LaneMask bits) const {
    *lanes<LaneMask>(slot) = (*lanes<LaneMask>(slot) & ~mask) | (bits & mask);
  }

  void write(Slot slot, unsigned lane, std::uint64_t value) const {
    if (slot.width == Width::b1)
      return write_predicate(slot, lane_bit(lane), value != 0 ? kAllLanes : 0);
    if (slot.width == Width::b32) {
      lanes<std::uint32_t>(slot)[lane] = value;
    } else {
      lanes<std::uint64_t>(slot)[lane] = value;
    }
  }

  void fill(Slot slot, LaneMask mask, std::uint64_t value) const {
    for (const unsigned lane : LanesOf{mask}) write(slot, lane, value);
  }
};

// Calls visit(value, lanes) for each value that a source has among some lanes.
template <typename Visit>
void for_each_value(Registers registers, Slot source, LaneMask lanes, Visit visit) {
  while (lanes != 0) {
    const std::uint64_t value = registers.read(source, first_lane(lanes));
    LaneMask group = 0;
    for (const unsigned lane : LanesOf{lanes})
      group |= registers.read(source, lane) == value ? lane_bit(lane) : 0;
    visit(value, group);
    lanes &= ~group;
  }
}

}  // namespace lanewise::engine
