// The units that are aligned, and what merging two of them earns.
//
// An item is one instruction, or several that must stay together: a call with its parameters, or an
// approximate quotient and the add that ptxas may contract it with.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <vector>

#include "optimize/fuse/arms.hpp"
#include "ptx/costs.hpp"

namespace lanewise::optimize {

// An operand in which two merged items may differ, at the price of a select.
struct Input {
  std::uint32_t instruction = 0;
  std::uint32_t operand = 0;
  std::uint32_t element = kNone;
  ptx::Type type = ptx::Type::none;  // pred, b16, b32 or b64
  ptx::Operand value;                // a literal is given by its bits

  std::uint32_t uses = 1;                 // of this value in the arm: one select serves them all
  bool is_own = false;                    // the arm computes it,
  bool in_loop = false;                   // inside a loop of its own,
  std::array<std::size_t, 2> ancestry{};  // by an item like this, whose inputs are like these
};

// Items in forms of one shape differ only in their inputs and results.
struct Form {
  std::vector<ptx::Instruction> code;
  std::uint32_t shape = kNone;  // kNone matches nothing
  std::vector<Input> inputs;
};

struct Item {
  const std::vector<ptx::Instruction>& code() const { return forms.front().code; }

  std::vector<Form> forms;  // as written, then the same in other ways
  std::vector<RegisterId> results;
  double cost = 0;
  bool is_harmless = false;  // it cannot fault or take long, whatever its inputs hold
};

using ItemsByBlock = std::map<BlockId, std::vector<Item>>;

std::array<ItemsByBlock, 2> make_items(const ptx::Module& module, const Arms& arms,
                                       const ptx::Costs& costs);

struct Match {
  double gain = 0;
  std::array<std::uint8_t, 2> forms{};
};

// The best way to merge two items, if there is any. `select` is the price of one.
std::optional<Match> match(const Item& first, const Item& second, double select, bool in_loop);

// How often the alignment takes a loop to go round.
inline constexpr double kTrips = 8;

}  // namespace lanewise::optimize
