#include "engine/matrix/fragment.hpp"

#include <cstring>

namespace lanewise::engine {
namespace {

constexpr unsigned kLanesInRow = kWarpSize / kTileRows;

// Calls move(register, the offset in the matrix of its first lane) for each register.
template <typename Unit, unsigned kInRun, typename Move>
void for_each_register(const Fragment& fragment, unsigned registers, Move move) {
  constexpr unsigned kTileBytes = kLanesInRow * kInRun * sizeof(Unit);
  const unsigned down = fragment.rows / kTileRows;
  const unsigned across = fragment.row_bytes / kTileBytes;
  unsigned tile_row = 0;
  unsigned tile_column = 0;
  const auto advance = [](unsigned& inner, unsigned inners, unsigned& outer, unsigned outers) {
    if (++inner < inners) return;
    inner = 0;
    outer = outer + 1 < outers ? outer + 1 : 0;
  };
  for (unsigned first = 0; first < registers; first += kInRun) {
    const unsigned start = tile_row * kTileRows * fragment.row_bytes + tile_column * kTileBytes;
    for (unsigned reg = first; reg < first + kInRun; ++reg) {
      move(reg, start + (reg - first) * sizeof(Unit));
    }
    if (fragment.role == Role::b) {
      advance(tile_column, across, tile_row, down);
    } else {
      advance(tile_row, down, tile_column, across);
    }
  }
}

// Copies one register's lanes to the matrix, or from it.
template <typename Unit, unsigned kInRun, bool kToMatrix, typename Byte>
void move_register(Unit* lanes, Byte* start, unsigned row_bytes) {
  constexpr unsigned kAtOnce = kInRun == 1 ? kLanesInRow : 1;
  for (unsigned lane = 0; lane < kWarpSize; lane += kAtOnce) {
    Byte* at = start + lane / kLanesInRow * row_bytes + lane % kLanesInRow * kInRun * sizeof(Unit);
    if constexpr (kToMatrix) {
      std::memcpy(at, lanes + lane, kAtOnce * sizeof(Unit));
    } else {
      std::memcpy(lanes + lane, at, kAtOnce * sizeof(Unit));
    }
  }
}

// Calls visit.operator()<Unit, units that a lane has side by side>().
template <typename Visit>
void with_layout(const Fragment& fragment, Visit visit) {
  const bool has_pairs = fragment.role == Role::accumulator && fragment.bits >= 32;
  if (fragment.bits == 64) {
    has_pairs ? visit.template operator()<std::uint64_t, 2>()
              : visit.template operator()<std::uint64_t, 1>();
  } else {
    has_pairs ? visit.template operator()<std::uint32_t, 2>()
              : visit.template operator()<std::uint32_t, 1>();
  }
}

template <unsigned kBytes>
void transpose_elements(const std::byte* from, unsigned rows, unsigned columns, std::byte* to) {
  for (unsigned column = 0; column < columns; ++column) {
    for (unsigned row = 0; row < rows; ++row, to += kBytes) {
      std::memcpy(to, from + (row * columns + column) * kBytes, kBytes);
    }
  }
}

}  // namespace

void gather(const Fragment& fragment, Registers registers, std::span<const Slot> slots,
            Matrix& matrix) {
  with_layout(fragment, [&]<typename Unit, unsigned kInRun>() {
    for_each_register<Unit, kInRun>(
        fragment, fragment.registers(), [&](unsigned reg, unsigned start) {
          PerLane<Unit> spread;
          if (slots[reg].uniform) spread.fill(registers.read(slots[reg], 0));
          move_register<Unit, kInRun, true>(
              slots[reg].uniform ? spread.data() : registers.lanes<Unit>(slots[reg]),
              &matrix.bytes[start], fragment.row_bytes);
        });
  });
}

void scatter(const Fragment& fragment, const Matrix& matrix, Registers registers,
             std::span<const Slot> slots) {
  with_layout(fragment, [&]<typename Unit, unsigned kInRun>() {
    for_each_register<Unit, kInRun>(fragment, slots.size(), [&](unsigned reg, unsigned start) {
      move_register<Unit, kInRun, false>(registers.lanes<Unit>(slots[reg]), &matrix.bytes[start],
                                         fragment.row_bytes);
    });
  });
}

void transpose(const std::byte* from, unsigned rows, unsigned columns, unsigned element_bytes,
               std::byte* to) {
  switch (element_bytes) {
    case 1: return transpose_elements<1>(from, rows, columns, to);
    case 2: return transpose_elements<2>(from, rows, columns, to);
    case 4: return transpose_elements<4>(from, rows, columns, to);
    default: return transpose_elements<8>(from, rows, columns, to);
  }
}

}  // namespace lanewise::engine
