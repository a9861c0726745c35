#include "ptx/verifier.hpp"

namespace lanewise::ptx {

void verify(const Module& module, const Function& function) {
  for (const BasicBlock& block : function.blocks) {
    for (const Instruction& instruction : block.instructions) {
      if (instruction.opcode != Opcode::unknown) continue;
      throw InputError(ptx_location(module, function, instruction),
                       "unknown instruction '" + instruction.spelling + "'",
                       "correct its spelling; Lanewise knows PTX up to ISA 9.0");
    }
  }
}

void verify(const Module& module) {
  for (const Function& function : module.functions) verify(module, function);
}

}  // namespace lanewise::ptx
