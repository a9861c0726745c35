// Short names for the types of a lane, and the bit patterns of floats.
#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

namespace lanewise::engine {

// Named as in PTX.
using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using u128 = __uint128_t;
using s8 = std::int8_t;
using s16 = std::int16_t;
using s32 = std::int32_t;
using s64 = std::int64_t;
using s128 = __int128_t;

inline constexpr u32 kSign32 = 0x8000'0000;
inline constexpr u32 kInfinity32 = 0x7F80'0000;  // also the mask of the exponent
inline constexpr u32 kCanonicalNan32 = 0x7FFF'FFFF;
inline constexpr u64 kSign64 = 0x8000'0000'0000'0000;
inline constexpr u64 kInfinity64 = 0x7FF0'0000'0000'0000;
inline constexpr u64 kQuietBit64 = 0x0008'0000'0000'0000;
inline constexpr u64 kDefaultNan64 = 0xFFF8'0000'0000'0000;  // CUDA's CUDART_NAN
inline constexpr u16 kCanonicalNan16 = 0x7FFF;

// Ones in the lowest `count` bits, from 0 to 64.
constexpr u64 low_bits(unsigned count) { return count >= 64 ? ~u64{0} : (u64{1} << count) - 1; }

// A lane's value as storage holds it, zero-extended.
template <class T>
constexpr u64 to_bits(T value) {
  if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<u32>(value);
  } else if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<u64>(value);
  } else if constexpr (sizeof(T) == 8) {
    return static_cast<u64>(value);
  } else {
    return static_cast<u32>(value);
  }
}

// The reverse. Bits that T has no room for are ignored.
template <class T>
constexpr T from_bits(u64 bits) {
  if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<float>(static_cast<u32>(bits));
  } else if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<double>(bits);
  } else if constexpr (std::is_same_v<T, bool>) {
    return (bits & 1) != 0;
  } else {
    return static_cast<T>(bits);
  }
}

}  // namespace lanewise::engine
