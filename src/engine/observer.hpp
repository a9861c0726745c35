// Lets a checker watch every register that a launch reads and writes.
#pragma once

#include <array>
#include <cstdint>

#include "engine/launch.hpp"
#include "engine/op.hpp"
#include "ptx/module.hpp"

namespace lanewise::engine {

struct RegisterEvent {
  ptx::FunctionId function = 0;
  ptx::BlockId block = 0;
  std::uint32_t instruction = 0;  // in the block
  ptx::RegisterId reg = 0;
  bool written = false;  // after the instruction; otherwise read, before it
  // The lanes that run the instruction together. For its guard these are all the active lanes, and
  // for any other register those whose guard holds.
  LaneMask lanes = 0;
  Dim3 thread_block;
  std::uint32_t warp = 0;  // lane i is thread 32 * warp + i of the block, x varying fastest
  // Cut to the register's size; 0 or 1 for a predicate, and the low half of 128 bits.
  std::array<std::uint64_t, kWarpSize> values{};
};

class Observer {
 public:
  virtual ~Observer() = default;

  // Called from every host thread of the launch, at the same time. It must not throw.
  virtual void on_register(const RegisterEvent& event) = 0;
};

}  // namespace lanewise::engine
