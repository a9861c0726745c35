#include "optimize/schedule/dependences.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>
#include <unordered_map>

#include "ptx/opcodes.hpp"
#include "ptx/predicates.hpp"
#include "transform/registers.hpp"

namespace lanewise::optimize {
namespace {

using ptx::Instruction;
using ptx::kNone;
using ptx::Opcode;
using ptx::RegisterId;

constexpr RegisterId kCarry = kNone - 1;

void add_register_dependences(std::span<const Instruction> block, Dependences& dependences) {
  struct History {
    std::uint32_t writer = kNone;
    std::vector<std::uint32_t> readers;  // since then
  };
  std::unordered_map<RegisterId, History> registers;
  for (std::uint32_t at = 0; at < block.size(); ++at) {
    const auto note = [&](RegisterId reg, bool written) {
      History& history = registers[reg];
      if (history.writer != kNone && history.writer != at)
        dependences[at].push_back(history.writer);
      if (!written) return history.readers.push_back(at);
      std::ranges::remove_copy(history.readers, std::back_inserter(dependences[at]), at);
      history = {at};
    };
    const ptx::Effects effects = ptx::effects_of(block[at]);
    if (effects.reads_carry) note(kCarry, false);
    transform::for_each_register(block[at], note);
    if (effects.writes_carry) note(kCarry, true);
  }
}

}  // namespace

bool is_wall(const ptx::Function& kernel, const Instruction& instruction) {
  if (is_plain_access(instruction)) {
    return instruction.space == ptx::Space::param &&
           (!loads_kernel_parameter(kernel, instruction) ||
            sole_address(instruction)->kind == ptx::Operand::Kind::reg);
  }
  ptx::Effects effects = ptx::effects_of(instruction);
  effects.reads_carry = effects.writes_carry = false;
  return !effects.is_pure();
}

Dependences find_dependences(const ptx::Function& kernel, std::span<const Instruction> block,
                             const analysis::Aliases& aliases, bool may_race) {
  Dependences dependences(block.size());
  add_register_dependences(block, dependences);
  const auto footprints = aliases.of_moved(block);
  const auto threads = may_race ? analysis::Between::any_threads : analysis::Between::one_thread;
  std::uint32_t wall = kNone;
  std::vector<std::uint32_t> accesses;  // since then
  for (std::uint32_t at = 0; at < block.size(); ++at) {
    std::vector<std::uint32_t>& after = dependences[at];
    if (wall != kNone) after.push_back(wall);
    if (is_wall(kernel, block[at])) {
      for (std::uint32_t before = wall == kNone ? 0 : wall + 1; before < at; ++before)
        after.push_back(before);
      wall = at;
      accesses.clear();
    } else if (footprints[at] && block[at].space != ptx::Space::param) {
      std::ranges::copy_if(accesses, std::back_inserter(after), [&](std::uint32_t before) {
        return (block[at].opcode == Opcode::st || block[before].opcode == Opcode::st) &&
               aliases.may_overlap(*footprints[at], *footprints[before], threads);
      });
      accesses.push_back(at);
    }
    std::ranges::sort(after);
    after.erase(std::unique(after.begin(), after.end()), after.end());
  }
  return dependences;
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
