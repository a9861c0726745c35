// What must stay in order within a block.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "analysis/aliases.hpp"

namespace lanewise::optimize {

// Nothing crosses a barrier, a fence, an atomic, a volatile access, a call or its parameters.
bool is_wall(const ptx::Function& kernel, const ptx::Instruction& instruction);

// For each instruction, earlier ones that it must follow. Those that follow from them may be left
// out.
using Dependences = std::vector<std::vector<std::uint32_t>>;

// Offsets from one base keep a thread's own accesses apart, but one lane's store may still be
// another's load. `may_race` keeps those in order too.
Dependences find_dependences(const ptx::Function& kernel, std::span<const ptx::Instruction> block,
                             const analysis::Aliases& aliases, bool may_race = false);

// The first and the last position that each instruction has in any legal order.
struct Span {
  std::uint32_t earliest = 0;
  std::uint32_t latest = 0;
};

std::vector<Span> find_spans(const Dependences& dependences);

// A legal order that follows `wishes`, the positions that the instructions would like, as far as it
// can. An instruction takes what it depends on along.
std::vector<std::uint32_t> list_schedule(const Dependences& dependences,
                                         std::vector<double> wishes);

}  // namespace lanewise::optimize
