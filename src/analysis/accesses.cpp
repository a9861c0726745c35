#include "analysis/accesses.hpp"

#include <algorithm>
#include <array>

#include "ptx/matrix_shape.hpp"

namespace lanewise::analysis {
namespace {

using ptx::Opcode;
using ptx::Space;

constexpr unsigned kSectorBytes = 32;
constexpr unsigned kBanks = 32;
constexpr unsigned kBankBytes = 4;
constexpr unsigned kMatrixRowBytes = 16;
// A warp that spans rows at least this long is judged by one row: 8 floats fill a sector.
constexpr unsigned kLongRow = 8;
// Stands in for a stride that is only known at run time, and is taken to be large.
constexpr std::array<std::int64_t, 3> kFarStrides{1LL << 20, 1LL << 32, 1LL << 44};

Space space_of(const Access& access, const Value& address) {
  if (access.space != Space::generic) return access.space;
  const unsigned definite = address.provenance & ~(kFromParameter | kFromMemory);
  if (definite == kFromShared) return Space::shared;
  if (definite == kFromLocal) return Space::local;
  if (definite == kFromConstant) return Space::constant;
  const bool global = definite == kFromGlobal || address.provenance == kFromParameter;
  return global ? Space::global : Space::generic;
}

// The distinct units of `unit` bytes that the lanes touch, counted from the lowest address.
std::vector<std::uint64_t> units_touched(Value address, std::span<const ThreadId> lanes,
                                         unsigned bytes, unsigned unit) {
  address.base = 0;
  std::int64_t lowest = offset_in(address, lanes[0]);
  for (const ThreadId& lane : lanes)
    lowest = std::min<std::int64_t>(lowest, offset_in(address, lane));
  std::vector<std::uint64_t> units;
  for (const ThreadId& lane : lanes) {
    for (unsigned byte = 0; byte < bytes; byte += unit) {
      units.push_back((offset_in(address, lane) - lowest + byte) / unit);
    }
  }
  std::ranges::sort(units);
  units.erase(std::ranges::unique(units).begin(), units.end());
  return units;
}

// Wider accesses are served a half or a quarter of the warp at a time.
unsigned bank_ways(const Value& address, std::span<const ThreadId> lanes, unsigned bytes) {
  const std::size_t at_once = std::max(1U, kBanks * kBankBytes / std::max(bytes, kBankBytes));
  unsigned ways = 1;
  for (std::size_t first = 0; first < lanes.size(); first += at_once) {
    const auto phase = lanes.subspan(first, std::min(at_once, lanes.size() - first));
    std::array<unsigned, kBanks> words{};
    for (const std::uint64_t word : units_touched(address, phase, bytes, kBankBytes)) {
      ways = std::max(ways, ++words[word % kBanks]);
    }
  }
  return ways;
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
           code.operands.size() > 2 ? &code.operands[2] : nullptr}};
}

// The rows stand in for lanes. Shared memory serves one row of an 8 x 8 tile from each.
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
    const unsigned piece = std::max(kMatrixRowBytes, access.element_bits);
    shape.bank_ways = bank_ways(address, rows, std::min(piece, access.bytes));
  } else {
    shape.sectors = units_touched(address, rows, access.bytes, kSectorBytes).size();
    shape.ideal_sectors = access.rows * access.bytes / kSectorBytes;
  }
}

}  // namespace

std::vector<Access> accesses_of(const ptx::Instruction& instruction) {
  const std::vector<ptx::Operand>& operands = instruction.operands;
  const unsigned bytes = ptx::bytes_of(instruction.type()) * instruction.vector_width();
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
    case Opcode::ldmatrix:
      return {{&operands[1], AccessKind::load, Space::shared, kMatrixRowBytes}};
    case Opcode::stmatrix:
      return {{&operands[0], AccessKind::store, Space::shared, kMatrixRowBytes}};
    case Opcode::wmma: return fragment_access(instruction);
    default: return {};
  }
}

AccessShape classify(const Access& access, const Value& address, const ThreadGroups& threads,
                     const Value& row_stride) {
  AccessShape shape{.space = space_of(access, address)};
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
  const unsigned sectors = units_touched(far, warp, access.bytes, kSectorBytes).size();
  const unsigned ideal = (warp.size() * access.bytes + kSectorBytes - 1) / kSectorBytes;
  const std::int64_t stride = *shape.stride_bytes;
  const bool dense_rows = row.size() >= kLongRow && (stride == 0 || stride == access.bytes ||
                                                     stride == -std::int64_t{access.bytes});
  if (dense_rows || sectors <= ideal) {
    shape.pattern = stride == 0 ? Pattern::broadcast : Pattern::coalesced;
  }
  if (shape.space == Space::shared || shape.space == Space::shared_cluster) {
    shape.bank_ways = bank_ways(address, address.runtime_strides != 0 ? row : warp, access.bytes);
  } else if (shape.space != Space::constant) {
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
