#include "optimize/machine_contraction.hpp"

#include <algorithm>

#include "sass/compile.hpp"

namespace lanewise::optimize {
namespace {

enum class Arithmetic : std::uint8_t { none, add, multiply, fused };

// ptxas writes plain sums and products of halves as FMAs too, to use another pipe.
Arithmetic arithmetic_of(const sass::Instruction& instruction) {
  using enum sass::Opcode;
  const std::vector<sass::Operand>& operands = instruction.operands;
  const auto is_minus_zero = [](const sass::Operand& each) {
    return each.is_zero() && each.negated;
  };
  if (instruction.is(FADD, DADD, HADD2, FADD2)) {
    const bool only_sets_sign = is_minus_zero(operands.at(1)) || is_minus_zero(operands.back());
    return only_sets_sign ? Arithmetic::none : Arithmetic::add;
  }
  if (instruction.is(FMUL, DMUL, HMUL2, FMUL2)) return Arithmetic::multiply;
  if (instruction.is(FFMA, DFMA, FFMA2)) return Arithmetic::fused;
  if (!instruction.is(HFMA2)) return Arithmetic::none;
  if (is_minus_zero(operands.at(1))) return Arithmetic::none;  // a constant, or a sign
  if (is_minus_zero(operands.back())) return Arithmetic::multiply;
  const auto is_one = [](const sass::Operand& factor) {
    return factor.text == "1" || factor.text == "-1";
  };
  return is_one(operands.at(2)) && is_one(operands.at(3)) ? Arithmetic::add : Arithmetic::fused;
}

}  // namespace

Contractions::Contractions(const ptx::Module& module, ptx::FunctionId kernel,
                           std::uint32_t architecture)
    : module_(module), kernel_(kernel) {
  const auto compiled = sass::compile(module, kernel, architecture);
  for (const sass::Instruction& made : compiled->kernel.instructions) {
    const Arithmetic arithmetic = arithmetic_of(made);
    if (arithmetic == Arithmetic::none) continue;
    if (arithmetic != Arithmetic::multiply) ++additions_[arithmetic == Arithmetic::fused ? 1 : 0];
    if (!made.from) continue;
    const ptx::Place site = *made.from;
    const ptx::Instruction& from = instruction_at(module, site);
    const bool adds = (from.opcode == ptx::Opcode::add || from.opcode == ptx::Opcode::sub) &&
                      ptx::is_float(from.type());
    if (adds && arithmetic == Arithmetic::fused) sums_[site].fused = true;
    if (adds && arithmetic == Arithmetic::add) sums_[site].separate = true;
    if (from.opcode == ptx::Opcode::fma && arithmetic == Arithmetic::fused)
      fma_lines_.insert(from.line);
    if (from.opcode == ptx::Opcode::mul && arithmetic == Arithmetic::multiply)
      products_.insert(site);
  }
}

std::map<ptx::Place, analysis::Contraction> Contractions::expected() const {
  std::set<ptx::FunctionId> functions;
  for (const auto& [site, forms] : sums_) functions.insert(site.function);
  std::map<ptx::Place, analysis::Contraction> expected;
  for (const ptx::FunctionId function : functions) {
    for (const analysis::Contraction& each : analysis::find_contractions(module_, function))
      expected[each.sum] = each;
  }
  return expected;
}

// Of two products in one sum, the one that is still multiplied by itself was not chosen.
bool Contractions::chose_other(const analysis::Contraction& expected) const {
  return expected.is_absorbed && products_.contains(expected.product);
}

std::vector<ptx::Place> Contractions::departures() const {
  const std::map<ptx::Place, analysis::Contraction> by_rule = expected();
  std::vector<ptx::Place> sites;
  for (const auto& [site, forms] : sums_) {
    const auto found = by_rule.find(site);
    const bool is_fused = found != by_rule.end();
    if (forms != Forms{is_fused, !is_fused} || (is_fused && chose_other(found->second)))
      sites.push_back(site);
  }
  return sites;
}

std::set<std::uint32_t> Contractions::lines_that_chose_other() const {
  std::set<std::uint32_t> lines;
  for (const auto& [site, contraction] : expected()) {
    if (chose_other(contraction)) lines.insert(instruction_at(module_, site).line);
  }
  return lines;
}

std::optional<ptx::Place> Contractions::first_changed_in(const Contractions& copy) const {
  std::map<std::uint32_t, Forms> copied;
  for (const std::uint32_t line : copy.fma_lines_) copied[line].fused = true;
  for (const auto& [site, forms] : copy.sums_) {
    Forms& all = copied[instruction_at(copy.module_, site).line];
    all = {all.fused || forms.fused, all.separate || forms.separate};
  }
  const std::array others{lines_that_chose_other(), copy.lines_that_chose_other()};
  for (const auto& [site, forms] : sums_) {
    const ptx::Instruction& sum = instruction_at(module_, site);
    const auto found = copied.find(sum.line);
    if (!analysis::is_sum(sum) || found == copied.end()) continue;
    if (found->second != forms ||
        (forms.fused && others[0].contains(sum.line) != others[1].contains(sum.line)))
      return site;
  }
  return std::nullopt;
}

std::map<std::uint32_t, bool> Contractions::fused_by_line() const {
  std::map<std::uint32_t, bool> lines;
  for (const auto& [site, forms] : sums_) {
    if (site.function == kernel_) lines[instruction_at(module_, site).line] |= forms.fused;
  }
  return lines;
}

bool Contractions::agrees_with(const Contractions& rewritten) const {
  const std::map<std::uint32_t, bool> before = fused_by_line();
  return std::ranges::all_of(rewritten.fused_by_line(), [&](const auto& after) {
    const auto found = before.find(after.first);
    return found == before.end() || found->second == after.second;
  });
}

}  // namespace lanewise::optimize
