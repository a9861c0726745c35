#include "optimize/schedule/dependences.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>
#include <unordered_map>

#include "ptx/opcodes.hpp"
#include "transform/registers.hpp"

namespace lanewise::optimize {
namespace {

using ptx::Instruction;
using ptx::kNone;
using ptx::Opcode;
using ptx::Operand;
using ptx::RegisterId;

constexpr RegisterId kCarry = kNone - 1;

// An address, as a constant away from a value that is known only by its name.
struct Place {
  Operand::Kind kind = Operand::Kind::reg;
  std::uint32_t id = 0;
  std::uint32_t writer = kNone;  // of the register, in this block
  std::int64_t offset = 0;

  bool has_base_of(const Place& other) const {
    return kind == other.kind && id == other.id && writer == other.writer;
  }
};

std::int64_t bytes_of(const Instruction& access) {
  return ptx::bytes_of(access.type()) * access.vector_width();
}

class Finder {
 public:
  Finder(const ptx::Function& kernel, std::span<const Instruction> block, const Aliases& aliases,
         bool may_race)
      : kernel_(kernel),
        block_(block),
        aliases_(aliases),
        may_race_(may_race),
        dependences_(block.size()) {}

  Dependences run() && {
    for (std::uint32_t at = 0; at < block_.size(); ++at) {
      const Instruction& instruction = block_[at];
      std::vector<std::uint32_t>& after = dependences_[at];
      if (is_wall(kernel_, instruction)) {
        for (std::uint32_t before = wall_ == kNone ? 0 : wall_; before < at; ++before)
          after.push_back(before);
        wall_ = at;
        accesses_.clear();
      } else {
        if (wall_ != kNone) after.push_back(wall_);
        if (is_plain_access(instruction) && instruction.space != ptx::Space::param) add_access(at);
      }
      add_registers(at);
      std::ranges::sort(after);
      after.erase(std::unique(after.begin(), after.end()), after.end());
    }
    return std::move(dependences_);
  }

 private:
  struct History {
    std::uint32_t writer = kNone;
    std::vector<std::uint32_t> readers;  // since then
    std::optional<Place> value;
  };

  Place place_of(const Operand& operand) {
    if (operand.kind != Operand::Kind::reg) return {operand.kind, operand.id, kNone, operand.value};
    const History& history = registers_[operand.id];
    Place place = history.value.value_or(Place{operand.kind, operand.id, history.writer});
    place.offset += operand.value;
    return place;
  }

  std::optional<Place> result_of(const Instruction& instruction) {
    constexpr std::int64_t kFar = 1 << 24;  // so that no sum of offsets wraps round
    if (instruction.opcode != Opcode::add || instruction.guard || !instruction.modifiers.empty() ||
        ptx::is_float(instruction.type()) || ptx::is_packed(instruction.type()) ||
        instruction.operands[2].kind != Operand::Kind::integer)
      return std::nullopt;
    const std::int64_t step = instruction.operands[2].value;
    Place place = place_of(instruction.operands[1]);
    if (step < -kFar || step > kFar || std::abs(place.offset) > kFar) return std::nullopt;
    place.offset += step;
    return place;
  }

  void add_access(std::uint32_t at) {
    const Instruction& access = block_[at];
    const Place place = place_of(address_of(access));
    for (const auto& [before, other_place] : accesses_) {
      const Instruction& other = block_[before];
      if (access.opcode != Opcode::st && other.opcode != Opcode::st) continue;
      const bool is_apart = !may_race_ && access.space == other.space &&
                            place.has_base_of(other_place) &&
                            (place.offset + bytes_of(access) <= other_place.offset ||
                             other_place.offset + bytes_of(other) <= place.offset);
      if (!is_apart && aliases_.may_overlap(access, other)) dependences_[at].push_back(before);
    }
    accesses_.emplace_back(at, place);
  }

  void add_registers(std::uint32_t at) {
    const Instruction& instruction = block_[at];
    const std::optional<Place> result = result_of(instruction);
    const auto note = [&](RegisterId reg, bool written) {
      History& history = registers_[reg];
      if (history.writer != kNone && history.writer != at)
        dependences_[at].push_back(history.writer);
      if (!written) return history.readers.push_back(at);
      std::ranges::remove_copy(history.readers, std::back_inserter(dependences_[at]), at);
      history = {at, {}, result};
    };
    const ptx::Effects effects = ptx::effects_of(instruction);
    if (effects.reads_carry) note(kCarry, false);
    transform::for_each_register(instruction, note);
    if (effects.writes_carry) note(kCarry, true);
  }

  const ptx::Function& kernel_;
  std::span<const Instruction> block_;
  const Aliases& aliases_;
  bool may_race_;
  Dependences dependences_;
  std::unordered_map<RegisterId, History> registers_;
  std::vector<std::pair<std::uint32_t, Place>> accesses_;  // since the last wall
  std::uint32_t wall_ = kNone;
};

}  // namespace

bool is_wall(const ptx::Function& kernel, const Instruction& instruction) {
  if (is_plain_access(instruction)) {
    if (instruction.space != ptx::Space::param) return false;
    const Operand& address = address_of(instruction);
    return instruction.opcode == Opcode::st ||
           std::ranges::count(kernel.parameters, Operand{.kind = address.kind, .id = address.id}) ==
               0;
  }
  ptx::Effects effects = ptx::effects_of(instruction);
  effects.reads_carry = effects.writes_carry = false;
  return !effects.is_pure();
}

Dependences find_dependences(const ptx::Function& kernel, std::span<const Instruction> block,
                             const Aliases& aliases, bool may_race) {
  return Finder(kernel, block, aliases, may_race).run();
}

std::vector<Span> find_spans(const Dependences& dependences) {
  const auto count = static_cast<std::uint32_t>(dependences.size());
  std::vector<Span> spans(count, {0, count - 1});
  // For 64 instructions at a time: which of them each one depends on, directly or not.
  std::vector<std::uint64_t> ancestors(count);
  for (std::uint32_t first = 0; first < count; first += 64) {
    for (std::uint32_t at = first; at < count; ++at) {
      std::uint64_t bits = 0;
      for (const std::uint32_t before : dependences[at]) {
        if (before < first) continue;
        bits |=
            ancestors[before] | (before - first < 64 ? std::uint64_t{1} << (before - first) : 0);
      }
      ancestors[at] = bits;
      spans[at].earliest += std::popcount(bits);
      for (; bits != 0; bits &= bits - 1) --spans[first + std::countr_zero(bits)].latest;
    }
  }
  return spans;
}

std::vector<std::uint32_t> list_schedule(const Dependences& dependences,
                                         std::vector<double> wishes) {
  // What wants to be later pushes its dependents back, unless one of them wants to be earlier.
  std::vector<double> due(wishes.size(), std::numeric_limits<double>::infinity());
  for (std::size_t at = wishes.size(); at-- > 0;) {
    if (wishes[at] < at) due[at] = std::min(due[at], wishes[at]);
    for (const std::uint32_t before : dependences[at]) due[before] = std::min(due[before], due[at]);
  }
  for (std::size_t at = 0; at < wishes.size(); ++at) {
    wishes[at] = std::min(wishes[at], due[at]);
    for (const std::uint32_t before : dependences[at])
      wishes[at] = std::max(wishes[at], wishes[before]);
  }
  std::vector<std::uint32_t> order(wishes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::uint32_t at) { return wishes[at]; });
  return order;
}

}  // namespace lanewise::optimize
