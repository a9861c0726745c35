#include "regroup/code/counted_loops.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "analysis/value.hpp"
#include "ptx/opcodes.hpp"
#include "transform/builder.hpp"

namespace lanewise::regroup {
namespace {

using ptx::Modifier;
using ptx::Opcode;
using ptx::Operand;
using transform::Builder, transform::literal;
using Kind = Operand::Kind;

// What a register held when the iteration began, if `base` names one, plus `offset`.
struct Form {
  ptx::RegisterId base = ptx::kNone;
  std::optional<std::uint64_t> offset;  // none if it is only known not to change
};

// The loop goes on while `moving`, which changes by a constant, is on one side of `bound`.
struct Test {
  std::size_t position = 0;  // in the body
  unsigned moving = 0;       // an operand of the setp: 1 or 2
  ptx::RegisterId base = 0;
  bool while_less = false;
  bool while_equal = false;
  bool while_greater = false;
};

bool is_whole_number(ptx::Type type) {
  return !ptx::is_float(type) && !ptx::is_packed(type) && ptx::bits_of(type) >= 16 &&
         ptx::bits_of(type) <= 64;
}

class Loop {
 public:
  Loop(const std::vector<ptx::Instruction>& body, ptx::Guard repeats) {
    for (const ptx::Instruction& code : body) {
      for (const ptx::RegisterId reg : ptx::registers_written(code)) written_.insert(reg);
    }
    for (std::size_t i = 0; i < body.size(); ++i) step(body[i], i, repeats);
  }

  std::optional<Test> test;

  // How much each carried register grows in an iteration.
  std::optional<std::map<ptx::RegisterId, std::uint64_t>> steps() const {
    if (has_effects_) return std::nullopt;
    std::map<ptx::RegisterId, std::uint64_t> result;
    for (const ptx::RegisterId reg : carried_) {
      const std::optional<Form>& form = forms_.at(reg);
      if (!form || form->base != reg || !form->offset) return std::nullopt;
      result[reg] = *form->offset;
    }
    return result;
  }

 private:
  std::optional<Form> form_of(const Operand& operand) const {
    if (operand.kind == Kind::integer) return Form{.offset = operand.value};
    if (operand.kind != Kind::reg) return std::nullopt;
    if (!written_.contains(operand.id)) return Form{};
    const auto found = forms_.find(operand.id);
    return found != forms_.end() ? found->second : Form{operand.id, 0};
  }

  std::optional<Form> result_of(const ptx::Instruction& code) const {
    if (code.guard || !code.modifiers.empty() || !is_whole_number(code.type()) ||
        code.operands[0].kind != Kind::reg) {
      return std::nullopt;
    }
    if (code.opcode == Opcode::mov) return form_of(code.operands[1]);
    if (code.opcode != Opcode::add && code.opcode != Opcode::sub) return std::nullopt;
    const std::optional<Form> a = form_of(code.operands[1]);
    const std::optional<Form> b = form_of(code.operands[2]);
    const bool adds = code.opcode == Opcode::add;
    if (!a || !b || (b->base != ptx::kNone && (!adds || a->base != ptx::kNone)))
      return std::nullopt;
    Form sum{std::min(a->base, b->base)};
    if (a->offset && b->offset)
      sum.offset = adds ? *a->offset + *b->offset : *a->offset - *b->offset;
    return sum;
  }

  std::optional<Test> test_of(const ptx::Instruction& code, std::size_t position,
                              bool negated) const {
    if (code.opcode != Opcode::setp || code.guard || code.modifiers.size() != 1 ||
        !is_whole_number(code.type()) || code.operands[0].kind != Kind::reg) {
      return std::nullopt;
    }
    const std::optional<Form> a = form_of(code.operands[1]);
    const std::optional<Form> b = form_of(code.operands[2]);
    if (!a || !b || (a->base == ptx::kNone) == (b->base == ptx::kNone)) return std::nullopt;
    const auto holds = [&](std::initializer_list<Modifier> comparisons) {
      return (std::ranges::count(comparisons, code.modifiers[0]) != 0) != negated;
    };
    Test result{position,
                a->base != ptx::kNone ? 1U : 2U,
                std::min(a->base, b->base),
                holds({Modifier::lt, Modifier::le, Modifier::lo, Modifier::ls, Modifier::ne}),
                holds({Modifier::eq, Modifier::le, Modifier::ge, Modifier::ls, Modifier::hs}),
                holds({Modifier::gt, Modifier::ge, Modifier::hi, Modifier::hs, Modifier::ne})};
    if (result.moving == 2) std::swap(result.while_less, result.while_greater);
    return result;
  }

  void step(const ptx::Instruction& code, std::size_t position, ptx::Guard repeats) {
    ptx::Effects effects = ptx::effects_of(code);
    effects.reads_memory = false;
    has_effects_ |= !effects.is_pure();
    const std::vector<ptx::RegisterId> results = ptx::registers_written(code);
    std::vector<ptx::RegisterId> reads = ptx::registers_read(code);
    if (code.guard) reads.insert(reads.end(), results.begin(), results.end());
    for (const ptx::RegisterId reg : reads) {
      if (written_.contains(reg) && !forms_.contains(reg)) carried_.insert(reg);
    }
    const std::optional<Form> form = result_of(code);
    for (const ptx::RegisterId reg : results) {
      if (reg == repeats.predicate) test = test_of(code, position, repeats.negated);
      forms_[reg] = form;
    }
  }

  std::set<ptx::RegisterId> written_;
  std::set<ptx::RegisterId> carried_;
  std::map<ptx::RegisterId, std::optional<Form>> forms_;
  bool has_effects_ = false;
};

void skip_iterations(transform::Flow& flow, ptx::BlockId id, bool branches_back) {
  std::vector<ptx::Instruction>& body = flow.blocks[id].code;
  const ptx::Guard guard = flow.blocks[id].last.guard;
  const Loop loop(body, {guard.predicate, guard.negated == branches_back});
  const auto steps = loop.steps();
  if (!steps || !loop.test) return;
  const Test& test = *loop.test;
  const ptx::Instruction compare = body[test.position];
  const unsigned bits = ptx::bits_of(compare.type());
  const std::int64_t step = analysis::sign_extend(steps->at(test.base), bits);
  const bool nears_bound = step > 0 ? test.while_less : step < 0 && test.while_greater;
  if (!nears_bound) return;
  const auto typed = [](std::string_view operation, unsigned width) {
    return fmt::format("{}.u{}", operation, width);
  };

  // The distance is taken at the test, since the body may overwrite its operands.
  const unsigned upper = step > 0 ? 3 - test.moving : test.moving;
  Operand room =
      Builder(flow, id, compare)
          .compute(typed("sub", bits), {compare.operands[upper], compare.operands[3 - upper]});
  std::rotate(body.begin() + test.position, body.end() - 1, body.end());

  const ptx::BlockId skip = flow.add_block(id, {.next = {id}});
  flow.blocks[id].next[branches_back ? 0 : 1] = skip;
  flow.blocks[id].pragmas = {"nounroll"};
  Builder build(flow, skip, compare);
  if (!test.while_equal) room = build.compute(typed("sub", bits), {room, literal(1)});
  const std::uint64_t size = step > 0 ? step : 0 - std::uint64_t(step);
  const Operand skipped = build.compute(typed("div", bits), {room, literal(size)});
  for (const auto& [reg, growth] : *steps) {
    const unsigned width = ptx::bits_of(flow.type_of(reg));
    const Operand times =
        width == bits ? skipped : build.compute(typed(typed("cvt", width), bits), {skipped});
    const Operand value = transform::register_operand(reg);
    build.emit(typed("mad.lo", width),
               {value, times, literal(analysis::sign_extend(growth, width)), value});
  }
}

}  // namespace

void shorten_counted_loops(transform::Flow& flow) {
  for (const ptx::BlockId id : graph::reverse_postorder(flow.graph())) {
    const transform::Block& block = flow.blocks[id];
    if (block.end == transform::Block::End::branch && std::ranges::count(block.next, id) == 1)
      skip_iterations(flow, id, block.next[0] == id);
  }
}

}  // namespace lanewise::regroup
