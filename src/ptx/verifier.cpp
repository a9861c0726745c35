#include "ptx/verifier.hpp"

#include <fmt/core.h>

#include "ptx/predicates.hpp"
#include "ptx/syntax/lexer.hpp"
#include "ptx/verify/checks.hpp"

namespace lanewise::ptx {
namespace {

using Verdict = std::optional<Flaw>;

Verdict check_forms(const Site& site) {
  Verdict nearest;
  for (const Form& form : forms_of(site.instruction.opcode)) {
    if (!has_words_of(form, site.instruction)) continue;
    Verdict flaw = check_operands(site, form);
    if (!flaw) return flaw;
    if (!nearest || flaw->progress > nearest->progress) nearest = std::move(flaw);
  }
  if (!nearest) {
    nearest = explain_words(site.instruction);
    nearest->cause = fmt::format("'{}' {}", mnemonic(site.instruction), nearest->cause);
  }
  return nearest;
}

Verdict check_access(const Site& site) {
  constexpr unsigned kWidestAccess = 32;
  const Instruction& access = site.instruction;
  if (access_bytes(access) > kWidestAccess) {
    return Flaw{fmt::format("'{}' moves more than {} bytes", mnemonic(access), kWidestAccess),
                "split it into shorter vectors"};
  }
  const Operand& target = access.operands[0];
  const auto is_target = [&](const Operand& parameter) {
    return parameter.kind == target.kind && parameter.id == target.id;
  };
  if (target.kind == Operand::Kind::variable &&
      std::ranges::any_of(site.function.parameters, is_target)) {
    return Flaw{quote(site.variable(target)->name) + " is a parameter, which cannot be written",
                "copy it to a register or to .local memory"};
  }
  return std::nullopt;
}

Verdict check_scalar_video(const Instruction& instruction) {
  if (instruction.operands.size() >= scalar_video_operands(instruction)) return std::nullopt;
  return Flaw{
      fmt::format("'{}' lacks an operand to combine its result with", mnemonic(instruction)),
      "give a fourth, and either .add, .min or .max or a selector on the result"};
}

Verdict check(const Site& site) {
  const Instruction& instruction = site.instruction;
  if (instruction.opcode == Opcode::unknown) {
    return Flaw{"unknown instruction " + quote(instruction.spelling),
                "correct its spelling; Lanewise knows the instructions of PTX up to ISA 9.0"};
  }
  if (instruction.guard &&
      site.function.registers[instruction.guard.predicate].type != Type::pred) {
    return Flaw{"this instruction's guard is not a predicate", "use a .pred register"};
  }
  if (Verdict flaw = check_forms(site)) return flaw;
  switch (instruction.opcode) {
    case Opcode::call: return check_call(site);
    case Opcode::ld:
    case Opcode::ldu:
    case Opcode::st: return check_access(site);
    default: return check_scalar_video(instruction);
  }
}

}  // namespace

// It needs a fourth operand if it combines its result with that, or merges into a part of it, and
// cannot do both.
std::size_t scalar_video_operands(const Instruction& instruction) {
  using enum Opcode;
  constexpr Opcode kScalarVideo[] = {vabsdiff, vadd, vmax, vmin, vset, vshl, vshr, vsub};
  if (std::ranges::count(kScalarVideo, instruction.opcode) == 0) return 0;
  const bool combines = instruction.has(Modifier::add) || instruction.has(Modifier::min) ||
                        instruction.has(Modifier::max);
  const bool merges = instruction.operands[0].selector_unit != 0;
  return 3U + combines + merges;
}

void verify(const Module& module, const Function& function) {
  for (const Instruction& instruction : instructions_of(function)) {
    if (const Verdict flaw = check({module, function, instruction})) {
      throw InputError(ptx_location(module, function, instruction), flaw->cause, flaw->fix);
    }
  }
}

void verify(const Module& module) {
  for (const Function& function : module.functions) verify(module, function);
}

}  // namespace lanewise::ptx
