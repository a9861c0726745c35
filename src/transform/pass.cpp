#include "transform/pass.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ptx/opcodes.hpp"
#include "ptx/unique_names.hpp"
#include "ptx/verifier.hpp"

namespace lanewise::transform {
namespace {

bool dangles(const ptx::Module& module, const ptx::Function& version, const ptx::Operand& operand) {
  using enum ptx::Operand::Kind;
  switch (operand.kind) {
    case reg: return operand.id >= version.registers.size();
    case variable: return operand.id >= version.variables.size();
    case label: return operand.id >= version.blocks.size();
    case branch_targets: return operand.id >= version.branch_targets.size();
    case prototype: return operand.id >= version.prototypes.size();
    case module_variable: return operand.id >= module.variables.size();
    case function: return operand.id >= module.functions.size();
    default:
      return std::ranges::any_of(operand.elements, [&](const ptx::Operand& element) {
        return dangles(module, version, element);
      });
  }
}

// What the parser guarantees, and so ptx::verify takes for granted.
void verify_structure(const ptx::Module& module, const ptx::Function& version) {
  ptx::UniqueNames names;
  const auto declare = [&](const auto& named) {
    if (!names.reserve(named.name)) throw InputError({}, named.name + " is declared twice");
  };
  std::ranges::for_each(version.registers, declare);
  std::ranges::for_each(version.variables, declare);
  for (const ptx::BasicBlock& block : version.blocks) {
    for (const ptx::Instruction& code : block.instructions) {
      const auto fail = [&](const char* flaw) {
        throw InputError(ptx_location(module, version, code), mnemonic(code) + flaw);
      };
      if ((code.guard && code.guard.predicate >= version.registers.size()) ||
          dangles(module, version, {.kind = ptx::Operand::Kind::list, .elements = code.operands}))
        fail(" refers to something that does not exist");
      if (&code != &block.instructions.back() && ptx::effects_of(code).control)
        fail(" does not end its block");
    }
  }
}

}  // namespace

void verify_rewrite(std::string_view pass, const ptx::Module& module,
                    const ptx::Function& version) {
  try {
    verify_structure(module, version);
    ptx::verify(module, version);
  } catch (const InputError& error) {
    throw InternalError(
        fmt::format("the pass '{}' made invalid PTX of {}: {}", pass, version.name, error.what()));
  }
}

}  // namespace lanewise::transform
