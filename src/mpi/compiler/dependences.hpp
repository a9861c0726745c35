// The program's dependence graph. An edge from one node to another says that the first can be
// computed faithfully only if the second is: through operands, memory, branches, calls and
// messages.
#pragma once

#include <llvm/ADT/BitVector.h>

#include "mpi/compiler/control.hpp"

namespace lanewise::mpi::compiler {

using Node = std::uint32_t;

// An MPI call always runs; the contents of its buffers are nodes of their own.
struct MpiSite {
  const llvm::CallBase* call = nullptr;
  std::optional<Node> sent;
  std::optional<Node> received;
};

struct Dependences {
  std::vector<std::vector<Node>> edges;
  llvm::DenseMap<const llvm::Value*, Node> nodes;  // of instructions and parameters
  std::vector<const llvm::Value*> values;          // the reverse; null for other nodes
  std::vector<MpiSite> sites;                      // in the module's order

  std::vector<Node> roots;   // messages, loop exits and the like, which must be exact
  std::vector<Node> wishes;  // worth keeping if that costs no work on arrays

  std::vector<Node> array_writes;
  std::vector<Node> real_array_writes;  // those of floating-point numbers
  std::vector<Node> clock_reads;

  Node node_of(const llvm::Value& value) const { return nodes.at(&value); }
};

Dependences find_dependences(const llvm::Module& module, const PointsTo& points_to,
                             const Control& control);

// The length of a memcpy, memmove or memset; null for other instructions.
llvm::Value* copy_length(const llvm::Instruction& instruction);

}  // namespace lanewise::mpi::compiler
