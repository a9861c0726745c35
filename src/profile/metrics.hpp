// The figures reported for a kernel or a line. All are counts, so they add up.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/counters.hpp"
#include "ptx/instruction.hpp"

namespace lanewise::profile {

inline constexpr std::uint32_t kLanes = 32;

enum class Memory : std::uint8_t { global, shared, local };
enum class Direction : std::uint8_t { load, store, atomic };
inline constexpr std::array kMemories{Memory::global, Memory::shared, Memory::local};
inline constexpr std::array kDirections{Direction::load, Direction::store, Direction::atomic};

std::string_view name_of(Memory memory);
std::string_view name_of(Direction direction);

const engine::Traffic& traffic_of(const engine::InstructionCounts& counts, Memory memory);
void add_traffic(engine::Traffic& sum, const engine::Traffic& more);

// What an instruction does to one memory. An asynchronous copy loads global and stores shared.
Direction direction_of(const ptx::Instruction& instruction, Memory memory);

struct Metrics {
  std::uint64_t warp_instructions = 0;
  std::uint64_t thread_instructions = 0;
  std::uint64_t branches = 0;
  std::uint64_t divergent_branches = 0;
  std::array<std::array<engine::Traffic, kDirections.size()>, kMemories.size()> traffic{};

  void add(const ptx::Instruction& instruction, const engine::InstructionCounts& counts);

  // Loads, stores and atomics together.
  engine::Traffic total(Memory memory) const;

  // The share of lanes that were active; 1 if nothing ran.
  double lane_use() const;

  // Each figure under its key in JSON: "global_load_sectors".
  std::vector<std::pair<std::string, std::uint64_t>> named() const;
};

}  // namespace lanewise::profile
