// How a warp holds a matrix in its registers.
//
// A fragment is made of tiles of 8 rows. Lane 4g + t has row g of every tile, and of that row the
// t-th *unit* (a register's worth), or the t-th pair of units in an accumulator of 32 or 64 bits.
// B is held transposed, so that its rows run along k as A's do. This one rule gives every layout
// that the PTX manual draws for mma. wmma's are unspecified, and here follow the same rule.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "engine/run/lanes.hpp"

namespace lanewise::engine {

inline constexpr unsigned kTileRows = 8;

enum class Role : std::uint8_t { a, b, accumulator };

struct Fragment {
  Role role = Role::a;
  std::uint8_t bits = 16;  // of an element
  std::uint8_t rows = 8;
  std::uint8_t row_bytes = 16;

  // `columns` is k for A and B.
  static constexpr Fragment of(Role role, unsigned bits, unsigned rows, unsigned columns) {
    return {role, static_cast<std::uint8_t>(bits), static_cast<std::uint8_t>(rows),
            static_cast<std::uint8_t>(columns * bits / 8)};
  }

  unsigned columns() const { return row_bytes * 8 / bits; }
  unsigned unit_bytes() const { return bits == 64 ? 8 : 4; }
  unsigned registers() const { return rows * row_bytes / unit_bytes() / kWarpSize; }
  bool has_whole_tiles() const { return row_bytes % (4 * unit_bytes()) == 0; }
};

// A fragment's rows, one after another.
struct alignas(32) Matrix {
  static constexpr unsigned kMaxBytes = 2048;
  std::array<std::byte, kMaxBytes> bytes;
};

// Slots past the fragment's own registers repeat them.
void gather(const Fragment& fragment, Registers registers, std::span<const Slot> slots,
            Matrix& matrix);
void scatter(const Fragment& fragment, const Matrix& matrix, Registers registers,
             std::span<const Slot> slots);

// Elements have 1, 2, 4 or 8 bytes.
void transpose(const std::byte* from, unsigned rows, unsigned columns, unsigned element_bytes,
               std::byte* to);

}  // namespace lanewise::engine
