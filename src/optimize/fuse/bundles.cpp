#include "optimize/fuse/bundles.hpp"

#include <algorithm>

#include "transform/rounding.hpp"

namespace lanewise::optimize {
namespace {

using ptx::Instruction;
using ptx::Opcode;

bool can_sink(const Bundle& code, const transform::Tie& tie,
              const std::function<bool(RegisterId)>& is_temporary) {
  const Instruction& product = code[tie.product];
  const ptx::Operand& result = product.operands[0];
  if (product.guard || !is_temporary(result.id) ||
      std::ranges::count(code[tie.sum].operands, result) == 0)
    return false;
  const std::vector<RegisterId> factors = ptx::registers_read(product);
  for (std::size_t at = tie.product + 1; at < tie.sum; ++at) {
    const std::vector<RegisterId> written = ptx::registers_written(code[at]);
    if (std::ranges::find_first_of(written, factors) != written.end()) return false;
  }
  return true;
}

// Moves each product that only its sum reads to just before that sum.
Bundle sink_products(Bundle code, const std::function<bool(RegisterId)>& is_temporary) {
  std::vector<std::vector<std::size_t>> before(code.size());
  std::vector<bool> sunk(code.size());
  for (const transform::Tie& tie : transform::find_ties(code)) {
    if (sunk[tie.product] || !can_sink(code, tie, is_temporary)) continue;
    sunk[tie.product] = true;
    before[tie.sum].push_back(tie.product);
  }
  Bundle result;
  for (std::size_t at = 0; at < code.size(); ++at) {
    std::ranges::sort(before[at]);
    for (const std::size_t product : before[at]) result.push_back(std::move(code[product]));
    if (!sunk[at]) result.push_back(std::move(code[at]));
  }
  return result;
}

}  // namespace

std::vector<Bundle> make_bundles(const std::vector<Instruction>& block,
                                 const std::function<bool(RegisterId)>& is_temporary) {
  Bundle code;
  std::ranges::remove_copy_if(block, std::back_inserter(code), transform::is_undefine);
  code = sink_products(std::move(code), is_temporary);

  std::vector<std::size_t> last(code.size());  // that each instruction must stay with
  for (const transform::Tie& tie : transform::find_ties(code))
    last[tie.product] = std::max(last[tie.product], tie.sum);
  if (std::ranges::count(code, Opcode::call, &Instruction::opcode) != 0) {
    const auto passes = [](const Instruction& instruction) {
      return instruction.opcode == Opcode::call || instruction.space == ptx::Space::param;
    };
    const std::size_t first = std::ranges::find_if(code, passes) - code.begin();
    const std::size_t end = code.rend() - std::find_if(code.rbegin(), code.rend(), passes);
    last[first] = std::max(last[first], end - 1);
  }

  std::vector<Bundle> bundles;
  for (std::size_t at = 0, end = 0; at < code.size(); ++at) {
    if (at == end) bundles.emplace_back();
    end = std::max({end, at + 1, last[at] + 1});
    bundles.back().push_back(std::move(code[at]));
  }
  return bundles;
}

}  // namespace lanewise::optimize
