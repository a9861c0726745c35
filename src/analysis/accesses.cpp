#include "analysis/accesses.hpp"

#include <algorithm>
#include <array>

namespace lanewise::analysis {
namespace {

using ptx::Opcode;
using ptx::Space;

constexpr unsigned kSectorBytes = 32;
constexpr unsigned kBanks = 32;
constexpr unsigned kBankBytes = 4;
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
    default: return {};
  }
}

AccessShape classify(const Access& access, const Value& address, const ThreadGroups& threads) {
  AccessShape shape{.space = space_of(access, address)};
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
