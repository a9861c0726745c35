// The ways to make a table: the three of Liang et al. from block vectors, and the one that
// include/lanewise/regroup.cuh takes on the device, from a slice's keys.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "regroup/grouping/block_vectors.hpp"
#include "regroup/grouping/table.hpp"

namespace lanewise::regroup {

enum class Method : std::uint8_t { sort, greedy, greedy_max };
inline constexpr std::array kMethods{Method::sort, Method::greedy, Method::greedy_max};

// As on the command line: "greedy-max".
std::string_view name_of(Method method);

// In each window the costliest warps come first, so that none starts late, and a warp's items keep
// their order. The table does not depend on the number of host threads (0: one for each core).
Table make_table(const BlockVectors& vectors, Method method, const Shape& shape, Window window,
                 unsigned threads = 0);

// The bits that the device sorts by: the window's number, and as much of the key as fits in a word.
unsigned sorted_bits(unsigned key_bits, const Shape& shape, Window window);

Table sort_by_keys(std::span<const std::uint32_t> keys, unsigned key_bits, const Shape& shape,
                   Window window, unsigned threads = 0);

// Sorting packs the costliest warps into a few blocks, which then keep a few SMs busy while the
// rest idle. This deals each window's whole warps out to its blocks, there and back again, so that
// all get about the same work. No warp is changed. None if a block or a window is too small for it.
std::optional<Table> spread_warps(const Table& table);

}  // namespace lanewise::regroup
