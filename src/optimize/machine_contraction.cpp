#include "optimize/machine_contraction.hpp"

#include <algorithm>

#include "model/machine_kernel.hpp"

namespace lanewise::optimize {
namespace {

// Not of halves: ptxas writes their plain sums as FMAs too, to use another pipe.
bool adds_reals(const ptx::Instruction& instruction) {
  return (instruction.opcode == ptx::Opcode::add || instruction.opcode == ptx::Opcode::sub) &&
         (instruction.type() == ptx::Type::f32 || instruction.type() == ptx::Type::f64);
}

}  // namespace

Contractions::Contractions(const ptx::Module& module, ptx::FunctionId kernel,
                           std::uint32_t architecture) {
  const std::vector<ptx::BasicBlock>& blocks = module.functions[kernel].blocks;
  if (std::ranges::none_of(blocks, [](const ptx::BasicBlock& block) {
        return std::ranges::any_of(block.instructions, adds_reals);
      }))
    return;
  for (const model::MachineInstruction& made :
       model::compile(module, kernel, architecture).instructions) {
    if (!made.from || made.from.function != kernel) continue;
    const ptx::Instruction& from = blocks[made.from.block].instructions[made.from.instruction];
    const std::string& opcode = made.sass.opcode;
    const bool is_fma = opcode == "FFMA" || opcode == "DFMA";
    if (adds_reals(from) && (is_fma || opcode == "FADD" || opcode == "DADD"))
      is_contracted_[from.line] |= is_fma;
  }
}

bool Contractions::treats_alike(std::uint32_t first_line, std::uint32_t second_line) const {
  const auto first = is_contracted_.find(first_line);
  const auto second = is_contracted_.find(second_line);
  return first == is_contracted_.end() || second == is_contracted_.end() ||
         first->second == second->second;
}

bool Contractions::agrees_with(const Contractions& rewritten) const {
  return std::ranges::all_of(is_contracted_, [&](const auto& before) {
    const auto after = rewritten.is_contracted_.find(before.first);
    return after == rewritten.is_contracted_.end() || after->second == before.second;
  });
}

}  // namespace lanewise::optimize
