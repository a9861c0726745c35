#include "optimize/fuse/items.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "analysis/contraction.hpp"
#include "optimize/fuse/bundles.hpp"
#include "optimize/fuse/forms.hpp"
#include "ptx/opcodes.hpp"
#include "ptx/predicates.hpp"
#include "transform/rounding.hpp"

namespace lanewise::optimize {

using ptx::Instruction;
using ptx::Modifier;
using ptx::Opcode;
using ptx::Operand;
using ptx::Type;
using Kind = Operand::Kind;

namespace {

// Whether a result shares a register depends on the rest of the alignment. So a match earns this
// part of a select for making a value, and pays it back where a like value is read.
constexpr double kAdvance = 0.25;
constexpr double kDistantKin = 0.4;   // for values from like items with unlike inputs
constexpr double kTwoLiterals = 1.5;  // a select has room for one

bool is_variable(const Operand& operand) {
  return operand.kind == Kind::variable || operand.kind == Kind::module_variable;
}

bool is_harmless(const ptx::Module& module, const Instruction& instruction) {
  if (instruction.opcode == Opcode::ld && !ptx::effects_of(instruction).ordered) {
    const Operand& address = instruction.operands[1];
    if (instruction.space == ptx::Space::param) return address.kind == Kind::variable;
    const std::uint64_t bytes = access_bytes(instruction);
    return instruction.space == ptx::Space::constant && address.kind == Kind::module_variable &&
           address.value >= 0 && address.value % bytes == 0 &&
           address.value + bytes <= module.variables[address.id].size();
  }
  constexpr std::array kSlowOnOddInput{Opcode::div, Opcode::rem, Opcode::rcp, Opcode::sqrt,
                                       Opcode::rsqrt};
  return ptx::effects_of(instruction).is_pure() &&
         ptx::class_of(instruction) != ptx::InstructionClass::texture &&
         std::ranges::count(kSlowOnOddInput, instruction.opcode) == 0;
}

// Types that make no difference to the bits are written alike.
Type type_in_shape(const Instruction& instruction, const Arms& arms) {
  const Type type = instruction.type();
  if (ptx::is_packed(type) || ptx::bits_of(type) < 16 || ptx::bits_of(type) > 64) return type;
  switch (instruction.opcode) {
    case Opcode::ld: {
      const Operand& result = ptx::elements_of(instruction.operands[0]).front();
      const bool extends =
          result.kind != Kind::reg || untyped(arms.type_of(result.id)) != untyped(type);
      return extends ? type : untyped(type);
    }
    case Opcode::st:
    case Opcode::mov:
    case Opcode::selp: return untyped(type);
    case Opcode::add:
    case Opcode::sub:
    case Opcode::mul:
    case Opcode::mad: {
      const bool wraps =
          instruction.modifiers.empty() || instruction.modifiers == std::vector{Modifier::lo};
      return wraps && !ptx::is_float(type) ? untyped(type) : type;
    }
    default: return type;
  }
}

struct Usage {
  std::uint32_t reads = 0;
  std::uint32_t writes = 0;
  bool written_in_loop = false;
  std::array<std::size_t, 2> ancestry{};
};

class ItemMaker {
 public:
  ItemMaker(const ptx::Module& module, const Arms& arms, const ptx::Costs& costs)
      : module_(module), arms_(arms), costs_(costs) {}

  ItemsByBlock make(const Arm& arm) {
    count_uses(arm);
    ItemsByBlock items;
    for (const auto& [id, block] : arm.blocks) {
      std::vector<Item>& list = items[id];
      const auto is_temporary = [&](RegisterId reg) {
        return usage_[reg].reads == 1 && usage_[reg].writes == 1;
      };
      for (Bundle& bundle : make_bundles(block.code, is_temporary))
        list.push_back(make_item(std::move(bundle)));
    }
    trace_ancestry(items);
    return items;
  }

 private:
  void count_uses(const Arm& arm) {
    usage_.clear();
    literal_uses_.clear();
    for (const auto& [id, block] : arm.blocks) {
      const bool in_loop = arm.depth.at(id) > 0;
      const auto count = [&](const Instruction& instruction) {
        if (transform::is_undefine(instruction)) return;
        for_each_register(instruction, [&](RegisterId reg, bool written) {
          ++(written ? usage_[reg].writes : usage_[reg].reads);
          usage_[reg].written_in_loop |= written && in_loop;
        });
      };
      for_each_instruction(block, count);
    }
    for (const Copy& input : arm.inputs) ++usage_[input.inside].writes;
    for (const auto& [target, copies] : arm.exits) {
      for (const Copy& copy : copies) ++usage_[copy.inside].reads;
    }
  }

  Item make_item(Bundle code) {
    Item item{.is_harmless = true};
    bool can_match = true;
    for (const Instruction& instruction : code) {
      item.cost += costs_.of(instruction);
      item.is_harmless &= is_harmless(module_, instruction);
      can_match &= instruction.opcode != Opcode::call && (code.size() == 1 || !instruction.guard) &&
                   ptx::class_of(instruction) != ptx::InstructionClass::texture;
      for (const RegisterId reg : ptx::registers_written(instruction)) item.results.push_back(reg);
    }
    std::vector<Instruction> others;
    if (code.size() == 1) {
      if (auto other = swapped(code[0])) others.push_back(std::move(*other));
      // No sum is left for ptxas to contract it with.
      const bool is_multiply = code[0].opcode == Opcode::mul && analysis::is_product(code[0]);
      if (is_multiply) others.push_back(transform::pinned(code[0]));
      if (auto general = as_multiply_add(is_multiply ? others.back() : code[0])) {
        others.push_back(*swapped(*general));
        others.push_back(std::move(*general));
      }
    }
    item.forms.push_back({std::move(code)});
    if (!can_match) return item;
    for (Instruction& other : others) item.forms.push_back({{std::move(other)}});
    for (Form& form : item.forms) describe(form);
    for (const Input& input : item.forms[0].inputs) {
      if (input.value.is_literal()) ++literal_uses_[input.value.value];
    }
    return item;
  }

  // Finds the form's inputs, and numbers its shape: all that is neither an input nor a result.
  void describe(Form& form) {
    std::string shape;
    std::vector<RegisterId> made;
    for (std::uint32_t at = 0; at < form.code.size(); ++at) {
      const Instruction& instruction = form.code[at];
      shape += fmt::format(";{} {} {} {}", int(instruction.opcode), int(instruction.space),
                           int(type_in_shape(instruction, arms_)), instruction.used_bytes);
      for (const Type type : std::span(instruction.types).subspan(1)) shape += char(type);
      std::vector<Modifier> modifiers = instruction.modifiers;
      std::ranges::sort(modifiers);
      for (const Modifier modifier : modifiers) shape += fmt::format(".{}", int(modifier));
      // ptxas contracts by how a product is used.
      if (form.code.size() > 1 && analysis::is_product(instruction))
        shape += std::to_string(usage_[instruction.operands[0].id].reads);

      const bool writes = ptx::writes_first_operand(instruction);
      for (std::uint32_t index = 0; index < instruction.operands.size(); ++index) {
        const Operand& operand = instruction.operands[index];
        const auto elements = ptx::elements_of(operand);
        shape += ',';
        for (std::uint32_t element = 0; element < elements.size(); ++element) {
          const Input place{at, index, operand.elements.empty() ? kNone : element};
          shape += describe(form, place, elements[element], writes && index == 0, made);
        }
      }
      for (const RegisterId reg : ptx::registers_written(instruction)) made.push_back(reg);
    }
    form.shape = shapes_.try_emplace(std::move(shape), shapes_.size()).first->second;
  }

  std::string describe(Form& form, Input input, const Operand& operand, bool is_result,
                       const std::vector<RegisterId>& made) const {
    const Instruction& instruction = form.code[input.instruction];
    const std::string marks =
        fmt::format("({} {} {} {})", operand.negated, operand.address, int{operand.selector_unit},
                    operand.selector + (operand.selector_digits << 16));
    input.value = {.kind = operand.kind, .id = operand.id, .value = operand.value};
    if (operand.kind == Kind::reg) {
      input.type = untyped(arms_.type_of(operand.id));
      const auto maker = std::ranges::find(made, operand.id);
      if (maker != made.end()) {
        return fmt::format("{}made {} {}", marks, maker - made.begin(), operand.value);
      }
      if (is_result) return fmt::format("{}result {}", marks, int(input.type));
    } else if (operand.is_literal() && !operand.address) {
      const Type type = type_of_literal(instruction, input.operand);
      if (type != Type::none) {
        input.type = untyped(type);
        input.value = literal(ptx::literal_bits(operand, type));
      }
    } else if (is_variable(operand)) {
      const ptx::Space space = instruction.space;
      if (instruction.opcode == Opcode::mov) input.type = untyped(instruction.type());
      if (operand.address && space == ptx::Space::shared) input.type = Type::b32;
      if (operand.address && space == ptx::Space::global) input.type = Type::b64;
    }
    if (input.type == Type::none) {
      return fmt::format("{}fixed {} {} {}", marks, int(operand.kind), operand.id, operand.value);
    }
    form.inputs.push_back(input);
    return fmt::format("{}input {}", marks, int(input.type));
  }

  void trace_ancestry(ItemsByBlock& items) {
    const auto each_item = [&](const auto& visit) {
      for (auto& [id, list] : items) std::ranges::for_each(list, visit);
    };
    each_item([&](const Item& item) {
      for (const RegisterId reg : item.results)
        usage_[reg].ancestry[0] +=
            std::hash<std::string>()(std::to_string(item.forms.back().shape));
    });
    each_item([&](const Item& item) {
      std::size_t inputs = 0;
      for (const Input& input : item.forms[0].inputs) {
        if (arms_.is_new(input.value)) inputs += usage_[input.value.id].ancestry[0];
      }
      for (const RegisterId reg : item.results) usage_[reg].ancestry[1] += inputs;
    });
    each_item([&](Item& item) {
      for (Form& form : item.forms) {
        for (Input& input : form.inputs) annotate(input);
      }
    });
  }

  void annotate(Input& input) {
    if (input.value.is_literal()) input.uses = std::max(literal_uses_[input.value.value], 1U);
    if (input.value.kind != Kind::reg) return;
    const Usage& usage = usage_[input.value.id];
    input.uses = std::max(usage.reads / std::max(usage.writes, 1U), 1U);
    input.is_own = arms_.is_new(input.value);
    input.in_loop = usage.written_in_loop;
    input.ancestry = usage.ancestry;
  }

  const ptx::Module& module_;
  const Arms& arms_;
  const ptx::Costs& costs_;
  std::unordered_map<std::string, std::uint32_t> shapes_;
  std::unordered_map<RegisterId, Usage> usage_;
  std::unordered_map<std::int64_t, std::uint32_t> literal_uses_;
};

double selects_for(const Input& first, const Input& second, bool in_loop) {
  const Operand& a = first.value;
  const Operand& b = second.value;
  if (a.kind == b.kind && a.id == b.id && a.value == b.value) return 0;
  double selects = a.kind != Kind::reg && b.kind != Kind::reg ? kTwoLiterals : 1;
  if (a.kind == Kind::reg && b.kind == Kind::reg && a.value != b.value) {
    selects = 2;  // an offset has to be added first
  } else if (first.is_own && second.is_own && first.ancestry[0] == second.ancestry[0]) {
    selects = first.ancestry[1] == second.ancestry[1] ? kAdvance : kDistantKin;
  }
  if (first.type == Type::b64) selects *= 2;
  if (in_loop && !first.in_loop && !second.in_loop) selects /= kTrips;
  return selects / std::min(first.uses, second.uses);
}

}  // namespace

std::array<ItemsByBlock, 2> make_items(const ptx::Module& module, const Arms& arms,
                                       const ptx::Costs& costs) {
  ItemMaker maker(module, arms, costs);
  return {maker.make(arms.sides[0]), maker.make(arms.sides[1])};
}

std::optional<Match> match(const Item& first, const Item& second, double select, bool in_loop) {
  std::optional<Match> best;
  for (std::size_t i = 0; i < first.forms.size(); ++i) {
    for (std::size_t j = 0; j < second.forms.size(); ++j) {
      const Form& a = first.forms[i];
      const Form& b = second.forms[j];
      if (a.shape != b.shape || a.shape == kNone) continue;
      double selects = first.results.empty() ? 0 : -kAdvance;
      for (std::size_t k = 0; k < a.inputs.size(); ++k)
        selects += selects_for(a.inputs[k], b.inputs[k], in_loop);
      if (a.code[0].guard != b.code[0].guard) selects += kDistantKin;
      const double gain = std::min(first.cost, second.cost) - select * selects;
      // The forms as written come first, and win a draw.
      if (!best || gain > best->gain) best = {gain, {std::uint8_t(i), std::uint8_t(j)}};
    }
  }
  return best;
}

}  // namespace lanewise::optimize
