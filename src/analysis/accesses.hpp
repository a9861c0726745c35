// How the lanes of a warp spread over memory, from the strides of their address.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "analysis/thread_groups.hpp"
#include "analysis/value.hpp"
#include "ptx/instruction.hpp"

namespace lanewise::analysis {

enum class AccessKind : std::uint8_t { load, store, atomic };

struct Access {
  const ptx::Operand* address = nullptr;
  AccessKind kind = AccessKind::load;
  ptx::Space space = ptx::Space::generic;
  unsigned bytes = 0;  // for each lane, or for each row of a matrix
  // wmma takes this many rows from one address, `row_stride` elements apart or else side by side.
  unsigned rows = 0;
  unsigned element_bits = 0;
  const ptx::Operand* row_stride = nullptr;
  bool is_accumulator = false;
  unsigned tiles = 0;  // of ldmatrix and stmatrix, for which each of 8 lanes a tile names a row
  bool may_be_shared = false;  // of a generic access
};

// Those of ld, ldu, st, atom, red, cp.async and the matrix instructions, but for parameters.
std::vector<Access> accesses_of(const ptx::Instruction& instruction);

enum class Pattern : std::uint8_t { broadcast, coalesced, strided, irregular };

struct AccessShape {
  ptx::Space space = ptx::Space::generic;
  bool may_be_shared = false;  // then it has the figures of both global and shared memory
  Pattern pattern = Pattern::irregular;
  // From one lane to the next; none if it is irregular, or only known at run time.
  std::optional<std::int64_t> stride_bytes;
  bool is_of_rows = false;  // of a matrix, which then stand for the lanes
  // For a warp with all its lanes and a well-aligned base; 0 where it is not known.
  unsigned sectors = 0;
  unsigned ideal_sectors = 0;
  // In shared memory; see wavefronts.hpp.
  unsigned bank_ways = 0;
  unsigned wavefronts = 0;
  unsigned ideal_wavefronts = 0;
};

// `threads` must have groups. A matrix's stride is from one row to the next.
AccessShape classify(const Access& access, const Value& address, const ThreadGroups& threads,
                     const Value& row_stride = {});

std::string_view name_of(AccessKind kind);
std::string_view name_of(Pattern pattern);

}  // namespace lanewise::analysis
