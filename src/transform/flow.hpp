// A function's control flow in a form that is easy to edit: every block names all its successors,
// and keeps its number. Blocks that nothing reaches any more are dropped on the way back to PTX.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.hpp"
#include "ptx/place.hpp"

namespace lanewise::transform {

struct Block {
  enum class End : std::uint8_t {
    jump,    // to next[0]
    branch,  // to next[0] if the guard of `last` holds, and else to next[1]
    table,   // `last` is brx.idx, whose list is `next`
    stop,    // `last` returns, traps or never comes back
  };

  void jump_to(ptx::BlockId target);
  // The branch gets the line and origin of `place`.
  void branch_to(std::vector<ptx::BlockId> targets, ptx::Guard guard,
                 const ptx::Instruction& place);

  std::vector<ptx::Instruction> code;  // nothing here transfers control, but a guarded trap
  End end = End::jump;
  ptx::Instruction last;  // of a jump, only the line and the origin count
  std::vector<ptx::BlockId> next;
  std::string label;
  std::vector<std::string> pragmas;
  bool diverges = false;             // a pass has found that its branch splits warps
  std::optional<ptx::Place> source;  // the inliner's note of where the code was copied from
};

// Its code, and then `last`.
template <class AnyBlock, class Visit>
void for_each_instruction(AnyBlock& block, Visit visit) {
  for (auto& instruction : block.code) visit(instruction);
  visit(block.last);
}

class Flow {
 public:
  // Block i is the function's block i. Later ones hold what PTX leaves implicit. The module must
  // outlive this.
  Flow(const ptx::Module& module, ptx::Function original);

  // `sources` gets the source of each of the function's blocks.
  ptx::Function to_function(std::vector<std::optional<ptx::Place>>* sources = nullptr) const;

  const ptx::Module& module() const { return *module_; }

  // The one block that returns.
  ptx::BlockId exit() const { return exit_; }

  // The new block is laid out behind `after`, and before any that was added there earlier.
  ptx::BlockId add_block(ptx::BlockId after, Block block = {});
  // Leaves block 0 empty, to run once before all else. What it held moves to a new block.
  void insert_entry();

  ptx::RegisterId add_register(ptx::Type type);
  ptx::Type type_of(ptx::RegisterId reg) const { return function.registers[reg].type; }
  // The last parameter, aligned as a pointer is.
  ptx::Operand add_parameter(std::uint32_t bytes);

  // Leads the edges into blocks that only return to the exit itself.
  void merge_returns();
  // Bypasses empty blocks, and joins a block to the only one that jumps to it.
  void simplify();
  // In reverse postorder, where a branch that is not taken falls through if it can. Blocks that
  // are unreachable now must stay so.
  void lay_out();

  // Unreachable blocks have no successors here.
  graph::Graph graph() const;

  // For each block, the registers that are live where it starts, in order.
  std::vector<std::vector<ptx::RegisterId>> live_in(const graph::Graph& predecessors) const;

  ptx::Function function;  // all but its blocks and branch targets
  std::vector<Block> blocks;

 private:
  void read_end(ptx::BlockId id);

  const ptx::Module* module_;
  ptx::BlockId exit_;
  std::vector<ptx::BlockId> follower_;  // in the layout
  std::string stem_;                    // of new names
};

}  // namespace lanewise::transform
