// A kernel as ptxas compiles it for one architecture, with each instruction tied to its PTX.
#pragma once

#include <cstdint>
#include <vector>

#include "model/prediction.hpp"
#include "toolchain/sass.hpp"

namespace lanewise::model {

inline constexpr std::uint32_t kInstructionBytes = 16;

// ptxas's orders to the scheduler, which every instruction carries. Jia et al. describe them in
// "Dissecting the NVIDIA Volta GPU Architecture via Microbenchmarking" (2018).
struct Control {
  static constexpr unsigned kScoreboards = 6;

  std::uint8_t stall = 1;                     // cycles until the warp's next instruction
  std::uint8_t result_board = kScoreboards;   // busy until the result is there; none if too high
  std::uint8_t operand_board = kScoreboards;  // busy until the operands have been read
  std::uint8_t waits = 0;                     // a bit for each scoreboard that must be free
};

struct MachineInstruction {
  toolchain::SassInstruction sass;
  Control control;
  PtxPlace from;
};

struct MachineBlock {
  std::uint32_t first = 0;
  std::uint32_t end = 0;
  std::vector<std::uint32_t> successors;
  std::vector<std::uint32_t> callees;  // the blocks that its unguarded calls enter
  bool leaves = false;                 // it may end the thread or return
  bool has_other_callers = false;      // a guarded or indirect call may enter it
};

// The kernel and what it calls, as one list. Block 0 is the entry.
struct MachineKernel {
  std::vector<MachineInstruction> instructions;
  std::vector<MachineBlock> blocks;
  std::uint32_t registers = 0;
  std::uint32_t shared_bytes = 0;
  std::uint32_t stack_bytes = 0;
  std::uint64_t code_hash = 0;  // of the instructions and the registers
};

// Results are cached on disk. Throws InputError, naming the instruction that the architecture
// lacks if that is the reason.
MachineKernel compile(const ptx::Module& module, ptx::FunctionId kernel,
                      std::uint32_t architecture);

// "@P0 LDG.E R2, [R4.64]".
std::string to_string(const toolchain::SassInstruction& instruction);

}  // namespace lanewise::model
