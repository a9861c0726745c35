// Machine code (SASS) in memory, as nvdisasm lists it: sm_75 and later.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.hpp"
#include "ptx/module.hpp"

namespace lanewise::toolchain {

// One numbering for the four register files: R5 is 5, and UR5 is kUniformRegisters + 5.
using SassRegister = std::uint16_t;
inline constexpr SassRegister kUniformRegisters = 256;
inline constexpr SassRegister kPredicates = 512;
inline constexpr SassRegister kUniformPredicates = 520;
inline constexpr SassRegister kSassRegisterCount = 528;
inline constexpr SassRegister kNoSassRegister = 0xFFFF;  // RZ, URZ, PT and UPT too

struct SassOperand {
  enum class Kind : std::uint8_t {
    reg,        // R5, UR5, RZ
    predicate,  // P0, UP0, PT
    integer,    // `value`
    real,       // `real`
    constant,   // c[bank][reg + value]
    address,    // [reg + uniform + value]
    special,    // SR_TID.X
    label,      // a place in the code, or another function
    other,
  };

  Kind kind = Kind::other;
  bool negated = false;   // -R5, ~R5 or !P0
  bool absolute = false;  // |R5|
  SassRegister reg = kNoSassRegister;
  SassRegister uniform = kNoSassRegister;
  std::uint16_t bank = 0;
  std::int64_t value = 0;
  double real = 0;
  std::string text;  // as listed; for a label, its bare name
};

struct SassInstruction {
  std::uint32_t offset = 0;              // in its function, in bytes
  SassRegister guard = kNoSassRegister;  // @P0
  bool guard_negated = false;            // with no guard, @!PT: it never runs
  std::string opcode;                    // "IMAD"
  std::vector<std::string> modifiers;    // "WIDE", "U32"
  std::vector<SassOperand> operands;
  // The instructions of this function that it can jump to or call, by index.
  std::vector<std::uint32_t> targets;
  // Anchors, from -lineinfo. ptxas copies and merges code, so they say only where it came from.
  std::uint32_t ptx_line = 0;         // in the PTX that ptxas read; 0 if unknown
  std::uint32_t origin = ptx::kNone;  // into SassListing::origins

  bool has(std::string_view modifier) const {
    return std::ranges::find(modifiers, modifier) != modifiers.end();
  }
};

// Instructions `first` to `end`. Calls do not end a block.
struct SassBlock {
  std::uint32_t first = 0;
  std::uint32_t end = 0;
  std::vector<graph::Node> successors;  // distinct: a branch's targets, then the next block
  bool leaves = false;                  // it may end the thread or return
};

// One code section: a kernel or device function, then the subroutines that only it calls.
struct SassFunction {
  std::string name;
  bool is_kernel = false;
  std::vector<SassInstruction> instructions;
  std::vector<SassBlock> blocks;       // in address order; padding is there, but unreachable
  std::uint32_t parameter_offset = 0;  // of its parameters in constant bank 0; 0 if it has none
  std::string literals;                // constant bank 2, where ptxas keeps wide literals
};

struct SassListing {
  std::uint32_t architecture = 0;
  std::vector<SassFunction> functions;
  std::vector<std::string> files;
  std::vector<ptx::Origin> origins;
};

// The output of `nvdisasm -c`, with its blocks but without what only the cubin knows: lines,
// parameters and literals. A line that cannot be read is an InputError at `name`.
SassListing parse_sass(std::string_view text, const std::string& name);

// Cuts a function into basic blocks, going by its instructions alone.
std::vector<SassBlock> find_blocks(const std::vector<SassInstruction>& instructions);

// BRA, BRX and their kin, whose `targets` are successors.
bool is_branch(const SassInstruction& instruction);

// How many of the first operands are results.
std::size_t result_count(const SassInstruction& instruction);

// The registers that an instruction writes, with every part of a wide result.
std::vector<SassRegister> registers_written(const SassInstruction& instruction);

}  // namespace lanewise::toolchain
