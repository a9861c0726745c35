// Where an instruction stands in a module.
#pragma once

#include <compare>
#include <cstdint>

#include "ptx/module.hpp"

namespace lanewise::ptx {

struct Place {
  FunctionId function = 0;
  BlockId block = 0;
  std::uint32_t instruction = 0;  // in the block

  auto operator<=>(const Place&) const = default;
};

inline const Instruction& instruction_at(const Module& module, Place place) {
  return module.functions[place.function].blocks[place.block].instructions[place.instruction];
}

}  // namespace lanewise::ptx
