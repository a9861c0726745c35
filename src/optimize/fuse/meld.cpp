#include "optimize/fuse/meld.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "optimize/fuse/selects.hpp"
#include "optimize/fuse/sharing.hpp"

namespace lanewise::optimize {
namespace {

using ptx::Instruction;
using ptx::Opcode;
using ptx::Operand;
using ptx::Type;
using transform::guard_of;

// A longer gap gets a branch, which a warp with none of its threads can take.
constexpr double kLongestPredicatedGap = 24;

Operand& operand_at(std::vector<Instruction>& code, const Input& input) {
  Operand& operand = code[input.instruction].operands[input.operand];
  return input.element == kNone ? operand : operand.elements[input.element];
}

class Melder {
 public:
  Melder(Flow& flow, const Arms& arms, const Plan& plan)
      : flow_(flow),
        arms_(arms),
        plan_(plan),
        sharing_(flow, arms, plan),
        branch_(flow.blocks[arms.head].last),
        side_(flow.add_register(Type::pred)),
        selector_(side_),
        current_(arms.head),
        newest_(arms.head) {}

  Melding run() {
    enter();
    for (const Node& node : plan_.nodes) write_node(node);
    for (std::size_t id = 0; id < plan_.nodes.size(); ++id) {
      std::vector<BlockId> next;
      for (const Edge& edge : plan_.nodes[id].next)
        next.push_back(edge.kind == Edge::Kind::node ? firsts_[edge.to] : exit_to(edge.to));
      flow_.blocks[lasts_[id]].next = std::move(next);
    }

    Block& head = flow_.blocks[arms_.head];
    head.jump_to(firsts_[0]);
    for (const RegisterId reg : partly_written_) {
      if (!initialized_.contains(reg)) head.code.push_back(transform::make_undefine(reg));
    }
    return std::move(melding_);
  }

 private:
  BlockId new_block() {
    return newest_ =
               flow_.add_block(newest_, {.last = {.line = branch_.line, .origin = branch_.origin}});
  }

  Builder build_at(const Instruction& place) { return {flow_, current_, place}; }

  ptx::Guard only(int side) const { return {side_, side == 1}; }

  void push(Instruction instruction) {
    for (const RegisterId reg : ptx::registers_written(instruction)) selector_.note_write(reg);
    flow_.blocks[current_].code.push_back(std::move(instruction));
  }

  void copy(RegisterId to, const Operand& from, ptx::Guard guard = {}) {
    if (from == register_operand(to)) return;
    selector_.note_write(to);
    build_at(branch_).emit(
        transform::with_type(from.negated ? "not" : "mov", untyped(flow_.type_of(to))),
        {register_operand(to), register_operand(from.id)}, guard);
  }

  // Gives each register the value that its arm's threads have for it, or the one that is given.
  void assign(const std::map<RegisterId, std::array<RegisterId, 2>>& values) {
    selector_ = Selector(side_);
    for (const auto& [to, from] : values) {
      const Operand first = register_operand(from[from[0] == kNone ? 1 : 0]);
      const Operand second = register_operand(from[from[1] == kNone ? 0 : 1]);
      copy(to, selector_.select(build_at(branch_), first, second, untyped(flow_.type_of(to))));
    }
  }

  void enter() {
    copy(side_, guard_of(branch_));
    std::map<RegisterId, std::array<RegisterId, 2>> values;
    for (const int side : {0, 1}) {
      for (const Copy& input : arms_.sides[side].inputs) {
        const RegisterId inside = sharing_[input.inside];
        values.try_emplace(inside, std::array{kNone, kNone}).first->second[side] = input.outside;
        initialized_.insert(inside);
      }
    }
    assign(values);
  }

  BlockId exit_to(BlockId target) {
    if (const auto found = exits_.find(target); found != exits_.end()) return found->second;
    const std::array leaves{arms_.sides[0].exits.contains(target),
                            arms_.sides[1].exits.contains(target)};
    std::map<RegisterId, std::array<RegisterId, 2>> values;
    for (const int side : {0, 1}) {
      if (!leaves[side]) continue;
      for (const auto& [outside, inside] : arms_.sides[side].exits.at(target)) {
        const std::array untouched{leaves[0] ? outside : kNone, leaves[1] ? outside : kNone};
        values.try_emplace(outside, untouched).first->second[side] = sharing_[inside];
      }
    }
    if (values.empty()) return target;
    current_ = new_block();
    flow_.blocks[current_].next = {target};
    assign(values);
    return exits_[target] = current_;
  }

  Operand renamed(Operand operand) const {
    if (operand.kind == Operand::Kind::reg) operand.id = sharing_[operand.id];
    return operand;
  }

  std::vector<Instruction> renamed(std::vector<Instruction> code) const {
    for (Instruction& instruction : code)
      for_each_register(instruction, [&](RegisterId& reg, bool) { reg = sharing_[reg]; });
    return code;
  }

  // What does not change in a region's loops is selected before the region.
  Operand select(const Node& node, const Operand& first, const Operand& second, Type type,
                 const Instruction& user) {
    const auto varies = [&](const Operand& operand) {
      return operand.kind == Operand::Kind::reg && in_region_.contains(operand.id);
    };
    if (node.depth == 0 || varies(first) || varies(second))
      return selector_.select(build_at(user), first, second, type);
    return early_.try_emplace(node.preheader, side_)
        .first->second.select({flow_, lasts_[node.preheader], user}, first, second, type);
  }

  void note_row(const Row& row, unsigned selects) {
    const Item& longer = *row.items[row.items[0] != nullptr ? 0 : 1];
    for (std::size_t at = 0; at < longer.code().size(); ++at) {
      MeldedRow& line = melding_.rows.emplace_back(MeldedRow{.selects = at == 0 ? selects : 0});
      for (const int side : {0, 1}) {
        if (row.items[side] == nullptr) continue;
        for_each_register(line.instructions[side].emplace(row.items[side]->code()[at]),
                          [&](RegisterId& reg, bool) { reg = arms_.original(reg); });
      }
    }
  }

  void write_pair(const Node& node, const Row& row) {
    const Form& first = row.items[0]->forms[row.forms[0]];
    const Form& second = row.items[1]->forms[row.forms[1]];
    std::vector<Instruction> code = renamed(first.code);
    unsigned selects = 0;
    for (std::size_t at = 0; at < first.inputs.size(); ++at) {
      Operand a = renamed(first.inputs[at].value);
      Operand b = renamed(second.inputs[at].value);
      if (a == b) continue;
      Operand& operand = operand_at(code, first.inputs[at]);
      // The part of the offset that they share stays in the access.
      operand.value = operand.address ? std::min(a.value, b.value) : 0;
      a.value -= operand.value;
      b.value -= operand.value;
      const Operand chosen = select(node, a, b, first.inputs[at].type, code[0]);
      operand.kind = Operand::Kind::reg;
      operand.id = build_at(code[0]).in_register(chosen, first.inputs[at].type).id;
      ++selects;
    }
    const Operand guard = guard_of(code[0]);
    if (const Operand other = renamed(guard_of(second.code[0])); guard != other) {
      const Operand chosen = select(node, guard, other, Type::pred, code[0]);
      code[0].guard = {chosen.id, chosen.negated};
    }
    if (code[0].guard) {
      for (const RegisterId reg : row.items[0]->results) partly_written_.insert(sharing_[reg]);
    }
    note_row(row, selects);
    if (!sharing_.shares_results(row)) return write_through_temporaries(std::move(code[0]), row);
    for (Instruction& instruction : code) push(std::move(instruction));
  }

  void write_through_temporaries(Instruction instruction, const Row& row) {
    std::vector<RegisterId> temporaries;
    for_each_register(instruction, [&](RegisterId& reg, bool written) {
      if (written) reg = temporaries.emplace_back(flow_.add_register(untyped(flow_.type_of(reg))));
    });
    push(std::move(instruction));
    for (const int side : {0, 1}) {
      for (std::size_t at = 0; at < temporaries.size(); ++at) {
        const RegisterId result = sharing_[row.items[side]->results[at]];
        partly_written_.insert(result);
        copy(result, register_operand(temporaries[at]), only(side));
      }
    }
  }

  // The other arm's threads may run it too, if nothing that they read comes of it.
  bool may_speculate(const Item& item) const {
    return item.is_harmless && std::ranges::none_of(item.results, [&](RegisterId reg) {
             return sharing_.is_shared(reg);
           });
  }

  void write_items(const std::vector<const Item*>& items, std::optional<int> guarded_for) {
    for (const Item* item : items) {
      const bool needs_guard = guarded_for && !may_speculate(*item);
      for (Instruction& instruction : renamed(item->code())) {
        if (needs_guard && instruction.guard) {
          const Operand side = register_operand(side_, *guarded_for == 1);
          instruction.guard = {build_at(instruction).both(guard_of(instruction), side).id};
        } else if (needs_guard) {
          instruction.guard = only(*guarded_for);
        }
        push(std::move(instruction));
      }
      for (const RegisterId reg : item->results) partly_written_.insert(sharing_[reg]);
    }
  }

  bool needs_branch(const std::vector<const Item*>& items) const {
    double cost = 0;
    for (const Item* item : items) {
      const bool takes_guard = item->code().size() == 1 && item->code()[0].opcode != Opcode::call;
      if (!takes_guard && !may_speculate(*item)) return true;
      cost += item->cost;
    }
    return cost > kLongestPredicatedGap;
  }

  void write_gap(const Node& node, std::array<std::vector<const Item*>, 2>& gap) {
    for (const int side : {0, 1}) {
      const std::vector<const Item*> items = std::exchange(gap[side], {});
      if (!node.reached[1 - side]) {
        write_items(items, std::nullopt);
      } else if (!needs_branch(items)) {
        write_items(items, side);
      } else {
        const BlockId before = std::exchange(current_, new_block());
        write_items(items, std::nullopt);
        const BlockId inside = std::exchange(current_, new_block());
        flow_.blocks[inside].next = {current_};
        flow_.blocks[before].branch_to({inside, current_}, only(side), branch_);
      }
    }
  }

  void write_branch(const Node& node) {
    const auto& [first, second] = node.conditions;
    const Block* source = node.sources[node.sources[0] != nullptr ? 0 : 1];
    const Instruction& original = source != nullptr ? source->last : branch_;
    const Operand condition = select(node, renamed(first ? *first : *second),
                                     renamed(second ? *second : *first), Type::pred, original);
    Block& block = flow_.blocks[current_];
    block.branch_to({}, {condition.id, condition.negated}, original);  // `run` adds the targets
    block.diverges = node.sources[0] != nullptr && node.sources[1] != nullptr &&
                     (node.sources[0]->diverges || node.sources[1]->diverges);
    if (block.diverges) melding_.merged_branches.push_back(current_);
  }

  void note_region(const Node& node) {
    if (node.depth == 0 || node.preheader == region_) return;
    region_ = node.preheader;
    in_region_.clear();
    for (const Node& member : plan_.nodes) {
      if (member.preheader != region_ || member.sources == Node{}.sources) continue;
      for (const Row& row : member.rows) {
        for (const Item* item : row.items) {
          if (item == nullptr) continue;
          for (const RegisterId reg : item->results) in_region_.insert(sharing_[reg]);
        }
      }
    }
  }

  void write_node(const Node& node) {
    note_region(node);
    firsts_.push_back(current_ = new_block());
    for (const Block* source : node.sources) {
      if (source != nullptr && !source->pragmas.empty())
        flow_.blocks[current_].pragmas = source->pragmas;
    }
    selector_ = Selector(side_);
    std::array<std::vector<const Item*>, 2> gap;
    for (const Row& row : node.rows) {
      if (row.is_pair() && sharing_.can_merge(row)) {
        write_gap(node, gap);
        write_pair(node, row);
        continue;
      }
      for (const int side : {0, 1}) {
        if (row.items[side] == nullptr) continue;
        gap[side].push_back(row.items[side]);
        Row half;
        half.items[side] = row.items[side];
        note_row(half, 0);
      }
    }
    write_gap(node, gap);
    if (node.next.size() == 2) write_branch(node);
    lasts_.push_back(current_);
  }

  Flow& flow_;
  const Arms& arms_;
  const Plan& plan_;
  const Sharing sharing_;
  const Instruction branch_;
  const RegisterId side_;  // holds in the threads of the first arm
  Selector selector_;
  std::map<std::uint32_t, Selector> early_;  // by preheader
  std::uint32_t region_ = kNone;
  std::set<RegisterId> in_region_;  // written there
  BlockId current_;
  BlockId newest_;
  std::vector<BlockId> firsts_;  // of each node's blocks
  std::vector<BlockId> lasts_;
  std::map<BlockId, BlockId> exits_;
  std::set<RegisterId> initialized_;
  std::set<RegisterId> partly_written_;
  Melding melding_;
};

}  // namespace

Melding meld(Flow& flow, const Arms& arms, const Plan& plan) {
  return Melder(flow, arms, plan).run();
}

}  // namespace lanewise::optimize
