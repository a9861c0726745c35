// What a SASS opcode does and where it runs: the columns of opcodes.def.
#pragma once

#include <cstdint>
#include <string_view>

namespace lanewise::sass {

enum class Opcode : std::uint16_t {
#define OPCODE(name, ...) name,
#include "sass/opcodes.def"
  UNKNOWN,  // has no row: it can be listed and compared, but has no cost
};

enum class Pipe : std::uint8_t {
  none,  // only the scheduler
  branch,
  uniform,
  alu,
  fp32,
  multiplier,  // of integers, in FP32 lanes
  fp16,
  fp64,
  special,
  tensor,
  tensor_memory,
  load_store,
  constant,
  texture,
  bulk_copy,  // the Tensor Memory Accelerator
};

enum class Latency : std::uint8_t {
  fixed,         // ptxas covers it with stall counts
  variable,      // the warp waits on a scoreboard, or in the instruction itself
  either,        // by the chip or the form: Control::result_board tells
  asynchronous,  // a later instruction waits for it
};

// The way that an instruction's data takes. `constant` is through an index.
enum class Path : std::uint8_t { none, global, shared, generic, local, constant, texture, shuffle };

struct Effect {
  enum Bits : std::uint16_t {
    pure = 0,
    reads = 1 << 0,  // memory
    writes = 1 << 1,
    atomic = reads | writes | 1 << 2,
    jumps = 1 << 3,
    calls = 1 << 4,
    leaves = 1 << 5,   // ends the thread, or returns
    barrier = 1 << 6,  // waits for other warps
    fence = 1 << 7,    // waits for the warp's earlier accesses
    votes = 1 << 8,
    glue = 1 << 9,  // a move or a join that carries the line of whatever stands near
  };
};

struct OpcodeInfo {
  Pipe pipe = Pipe::none;
  Latency latency = Latency::variable;
  std::string_view operands;
  Path path = Path::none;
  unsigned effects = Effect::pure;
  unsigned flops = 0;  // for each lane; a matrix product's follow from its shape
};

const OpcodeInfo& info_of(Opcode opcode);

Opcode find_opcode(std::string_view name);

}  // namespace lanewise::sass
