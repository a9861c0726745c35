// Checks a call's results and arguments against its callee, or against what it says of the callee.
#include <fmt/core.h>

#include "ptx/signature.hpp"
#include "ptx/verify/checks.hpp"

namespace lanewise::ptx {
namespace {

using Kind = Operand::Kind;
using Verdict = std::optional<Flaw>;

bool is_plain(const Operand& operand) {
  return !operand.address && !operand.negated && operand.selector_unit == 0 &&
         (operand.value == 0 || operand.is_literal());
}

// A cause continues the sentence "argument 2 ...".
Verdict check_value(const Site& site, const Operand& actual, std::uint64_t bits, bool is_result) {
  const Variable* variable = site.variable(actual);
  const bool holds_value = (variable != nullptr && variable->space == Space::param) ||
                           std::ranges::all_of(elements_of(actual), [](const Operand& element) {
                             return element.kind == Kind::reg && is_plain(element);
                           });
  if (!is_plain(actual) || (!holds_value && (is_result || !actual.is_literal()))) {
    return Flaw{"is of the wrong kind", is_result
                                            ? "give a register or a .param variable"
                                            : "give a register, a literal or a .param variable"};
  }
  if (actual.is_literal()) {
    if (bits != kAnySize && bits <= 64) return std::nullopt;
    return Flaw{"is a literal, but the parameter is larger", "pass it in a .param variable"};
  }
  const std::uint64_t given = bits_passed(site.function, actual);
  if (given == bits || (bits == kAnySize && variable != nullptr)) return std::nullopt;
  return Flaw{fmt::format("has {} bits, but the callee's has {}", given, bits),
              "give it the type that the callee declares"};
}

Verdict check_list(const Site& site, const Operand& list, const std::vector<std::uint64_t>& formals,
                   std::string_view callee, bool is_result) {
  const std::string_view noun = is_result ? "result" : "argument";
  const std::size_t given = list.elements.size();
  const bool omits_rest = given + 1 == formals.size() && formals.back() == kAnySize;
  if (given != formals.size() && !omits_rest) {
    return Flaw{fmt::format("this call has {} {}{}, but '{}' has {}", given, noun,
                            given == 1 ? "" : "s", callee, formals.size()),
                "make the call agree with the declaration"};
  }
  for (std::size_t at = 0; at < given; ++at) {
    Verdict flaw = check_value(site, list.elements[at], formals[at], is_result);
    if (!flaw) continue;
    flaw->cause = fmt::format("{} {} of this call of '{}' {}", noun, at + 1, callee, flaw->cause);
    return flaw;
  }
  return std::nullopt;
}

Verdict check_against(const Site& site, const Signature& signature, std::string_view callee) {
  const std::vector<Operand>& operands = site.instruction.operands;
  if (Verdict flaw = check_list(site, operands[0], signature.results, callee, true)) return flaw;
  return check_list(site, operands[2], signature.parameters, callee, false);
}

Verdict check_against(const Site& site, FunctionId id) {
  const Function& callee = site.module.functions[id];
  if (!callee.is_kernel) return check_against(site, signature_of(callee), callee.name);
  return Flaw{fmt::format("'{}' is a kernel, which cannot be called", callee.name),
              "declare it with .func"};
}

}  // namespace

std::optional<Flaw> check_call(const Site& site) {
  const std::vector<Operand>& operands = site.instruction.operands;
  if (operands.size() < 3 || operands[0].kind != Kind::list || operands[2].kind != Kind::list) {
    return Flaw{"this call lacks its lists", "write call (results), callee, (arguments)"};
  }
  const Operand& callee = operands[1];
  if (callee.kind == Kind::function) {
    if (operands.size() == 3) return check_against(site, callee.id);
    return Flaw{"a direct call takes no prototype or targets", "remove the last operand"};
  }
  if (callee.kind != Kind::reg || bits_passed(site.function, callee) < 32 ||
      bits_passed(site.function, callee) > 64) {
    return Flaw{"the callee is neither a function nor an address",
                "give a .func, or a .u64 register"};
  }
  if (operands.size() != 4 || operands[3].kind != Kind::prototype) {
    return Flaw{"this indirect call does not describe its callee",
                "end it with the label of a .callprototype or .calltargets"};
  }
  const Prototype& prototype = site.function.prototypes[operands[3].id];
  if (prototype.targets.empty())
    return check_against(site, signature_of(prototype), prototype.name);
  for (const FunctionId target : prototype.targets) {
    if (Verdict flaw = check_against(site, target)) return flaw;
  }
  return std::nullopt;
}

}  // namespace lanewise::ptx
