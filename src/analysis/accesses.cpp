#include "analysis/accesses.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "analysis/wavefronts.hpp"
#include "ptx/matrix_shape.hpp"
#include "ptx/predicates.hpp"

namespace lanewise::analysis {
namespace {

using ptx::Opcode;
using ptx::Space;

constexpr unsigned kSectorBytes = 32;
constexpr unsigned kTileRows = 8;
constexpr unsigned kMatrixRowBytes = 16;
// A warp that spans rows at least this long is judged by one row: 8 floats fill a sector.
constexpr unsigned kLongRow = 8;
// Stands in for a stride that is only known at run time, and is taken to be large.
constexpr std::array<std::int64_t, 3> kFarStrides{1LL << 20, 1LL << 32, 1LL << 44};

// Each lane's address, counted from the lowest.
std::vector<std::uint64_t> offsets_of(Value address, std::span<const ThreadId> lanes) {
  address.base = 0;
  std::int64_t lowest = offset_in(address, lanes[0]);
  for (const ThreadId& lane : lanes)
    lowest = std::min<std::int64_t>(lowest, offset_in(address, lane));
  std::vector<std::uint64_t> offsets;
  for (const ThreadId& lane : lanes) offsets.push_back(offset_in(address, lane) - lowest);
  return offsets;
}

unsigned count_sectors(const Value& address, std::span<const ThreadId> lanes, unsigned bytes) {
  std::vector<std::uint64_t> sectors;
  for (const std::uint64_t offset : offsets_of(address, lanes)) {
    for (unsigned byte = 0; byte < bytes; byte += kSectorBytes)
      sectors.push_back((offset + byte) / kSectorBytes);
  }
  std::ranges::sort(sectors);
  return std::ranges::unique(sectors).begin() - sectors.begin();
}

// `lanes` are the rows, for wmma.
void classify_banks(const Access& access, const Value& address, std::span<const ThreadId> lanes,
                    AccessShape& shape) {
  constexpr unsigned kWidestAccess = 32;
  if (access.rows == 0 && (!std::has_single_bit(access.bytes) || access.bytes > kWidestAccess))
    return;
  const std::size_t count =
      std::min<std::size_t>(lanes.size(), access.tiles != 0 ? access.tiles * kTileRows : 32);
  const std::vector<std::uint64_t> offsets = offsets_of(address, lanes.first(count));
  const std::uint32_t active = (std::uint64_t{1} << count) - 1;
  const MatrixRows rows{access.bytes, access.element_bits, access.is_accumulator};
  const Wavefronts wavefronts =
      access.rows != 0 || access.tiles != 0
          ? count_matrix_wavefronts(offsets, active, rows)
          : count_wavefronts(offsets, active, access.bytes, access.kind == AccessKind::load);
  shape.bank_ways = wavefronts.ways;
  shape.wavefronts = wavefronts.count;
  shape.ideal_wavefronts = wavefronts.ideal;
}

std::vector<Access> tile_access(const ptx::Instruction& code, AccessKind kind) {
  const bool is_load = kind == AccessKind::load;
  const unsigned tiles = ptx::elements_of(code.operands[is_load ? 0 : 1]).size();
  return {{.address = &code.operands[is_load ? 1 : 0],
           .kind = kind,
           .space = Space::shared,
           .bytes = kMatrixRowBytes,
           .element_bits = 16,
           .tiles = tiles}};
}

std::vector<Access> fragment_access(const ptx::Instruction& code) {
  using ptx::Modifier;
  const auto shape = ptx::matrix_shape(code);
  if (!shape || code.has(Modifier::mma)) return {};
  unsigned rows = code.has(Modifier::b) ? shape->k : shape->m;
  unsigned columns = code.has(Modifier::a) ? shape->k : shape->n;
  if (code.has(Modifier::col)) std::swap(rows, columns);
  const bool is_store = code.has(Modifier::store);
  const unsigned bits = ptx::bits_of(code.type());
  if (columns * bits < 8) return {};
  return {{&code.operands[is_store ? 0 : 1], is_store ? AccessKind::store : AccessKind::load,
           code.space, columns * bits / 8, rows, bits,
           code.operands.size() > 2 ? &code.operands[2] : nullptr,
           !code.has(Modifier::a) && !code.has(Modifier::b)}};
}

// The rows stand in for lanes.
void classify_rows(const Access& access, const Value& row_stride, AccessShape& shape) {
  shape.is_of_rows = true;
  shape.pattern = access.bytes >= kSectorBytes ? Pattern::coalesced : Pattern::strided;
  if (access.row_stride != nullptr && !row_stride.is_constant()) return;
  Value address = Value::uniform(64);
  address.stride[0] =
      access.row_stride != nullptr ? row_stride.base * access.element_bits / 8 : access.bytes;
  shape.stride_bytes = address.stride[0];
  if (address.stride[0] == access.bytes) shape.pattern = Pattern::coalesced;
  std::vector<ThreadId> rows(access.rows);
  for (unsigned row = 0; row < access.rows; ++row) rows[row][0] = row;
  if (shape.space == Space::shared) {
    classify_banks(access, address, rows, shape);
  } else {
    shape.sectors = count_sectors(address, rows, access.bytes);
    shape.ideal_sectors = access.rows * access.bytes / kSectorBytes;
  }
}

}  // namespace

std::vector<Access> accesses_of(const ptx::Instruction& instruction) {
  const std::vector<ptx::Operand>& operands = instruction.operands;
  const unsigned bytes = access_bytes(instruction);
  const auto one = [&](unsigned position, AccessKind kind) -> std::vector<Access> {
    if (instruction.space == Space::param) return {};
    return {{&operands[position], kind, instruction.space, bytes}};
  };
  switch (instruction.opcode) {
    case Opcode::ld:
    case Opcode::ldu: return one(1, AccessKind::load);
    case Opcode::st: return bytes != 0 ? one(0, AccessKind::store) : std::vector<Access>{};
    case Opcode::atom: return one(1, AccessKind::atomic);
    case Opcode::red: return one(0, AccessKind::atomic);
    case Opcode::cp:
      if (!instruction.has(ptx::Modifier::ca) && !instruction.has(ptx::Modifier::cg)) return {};
      return {{&operands[1], AccessKind::load, Space::global, unsigned(operands[2].value)},
              {&operands[0], AccessKind::store, Space::shared, unsigned(operands[2].value)}};
    case Opcode::ldmatrix: return tile_access(instruction, AccessKind::load);
    case Opcode::stmatrix: return tile_access(instruction, AccessKind::store);
    case Opcode::wmma: return fragment_access(instruction);
    default: return {};
  }
}

AccessShape classify(const Access& access, const Value& address, const ThreadGroups& threads,
                     const Value& row_stride) {
  AccessShape shape{.space = access.space, .may_be_shared = access.may_be_shared};
  if (access.rows != 0) {
    classify_rows(access, row_stride, shape);
    return shape;
  }
  if (address.is_divergent()) return shape;
  const std::span<const ThreadId> warp = threads.group(0);
  unsigned along = 0;  // the dimension in which the second lane differs from the first
  while (warp.size() > 1 && warp[1][along] == 0) ++along;
  const auto row = warp.first(std::ranges::count_if(
      warp, [&](const ThreadId& id) { return id[0] + id[1] + id[2] == id[along]; }));
  if (!address.has_runtime_stride(along)) shape.stride_bytes = address.stride[along];

  // The hardware interleaves the threads' stacks word by word.
  if (shape.space == Space::local) {
    shape.pattern = address.has_strides() ? Pattern::strided : Pattern::coalesced;
    return shape;
  }
  shape.pattern = Pattern::strided;
  if (!shape.stride_bytes) return shape;

  Value far = address;
  for (unsigned d = 0; d < kFarStrides.size(); ++d) {
    if (address.has_runtime_stride(d)) far.stride[d] = kFarStrides[d];
  }
  const unsigned sectors = count_sectors(far, warp, access.bytes);
  const unsigned ideal = (warp.size() * access.bytes + kSectorBytes - 1) / kSectorBytes;
  const std::int64_t stride = *shape.stride_bytes;
  const bool dense_rows = row.size() >= kLongRow && (stride == 0 || stride == access.bytes ||
                                                     stride == -std::int64_t{access.bytes});
  if (dense_rows || sectors <= ideal) {
    shape.pattern = stride == 0 ? Pattern::broadcast : Pattern::coalesced;
  }
  if (is_shared(shape.space) || shape.may_be_shared)
    classify_banks(access, address, address.runtime_strides != 0 ? row : warp, shape);
  if (!is_shared(shape.space) && shape.space != Space::constant) {
    shape.sectors = sectors;
    shape.ideal_sectors = ideal;
  }
  return shape;
}

std::string_view name_of(AccessKind kind) {
  constexpr std::string_view kNames[] = {"load", "store", "atomic"};
  return kNames[static_cast<int>(kind)];
}

std::string_view name_of(Pattern pattern) {
  constexpr std::string_view kNames[] = {"broadcast", "coalesced", "strided", "irregular"};
  return kNames[static_cast<int>(pattern)];
}

}  // namespace lanewise::analysis
