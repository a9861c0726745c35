// Hashes that name features. They are stored in index files, so they are the same on every host.
#pragma once

#include <cstdint>
#include <string_view>

namespace lanewise::similarity {

// The finaliser of SplitMix64.
constexpr std::uint64_t scramble(std::uint64_t value) {
  value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9;
  value = (value ^ value >> 27) * 0x94D049BB133111EB;
  return value ^ value >> 31;
}

// Of numbers and enumerators, in their order.
template <typename... Parts>
constexpr std::uint64_t hash(Parts... parts) {
  std::uint64_t state = 0;
  ((state = scramble(state + 0x9E3779B97F4A7C15 + static_cast<std::uint64_t>(parts))), ...);
  return state;
}

constexpr std::uint64_t hash_text(std::string_view text) {
  std::uint64_t state = 0;
  for (const char letter : text) state = state * 257 + static_cast<unsigned char>(letter);
  return scramble(state);
}

}  // namespace lanewise::similarity
