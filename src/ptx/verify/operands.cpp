// Checks an instruction's operands against the rules of a form.
#include <fmt/core.h>

#include "ptx/verify/checks.hpp"
#include "support/text.hpp"

namespace lanewise::ptx {
namespace {

using Kind = Operand::Kind;
using Verdict = std::optional<Flaw>;

Type bits_type(unsigned bits) {
  switch (bits) {
    case 8: return Type::b8;
    case 16: return Type::b16;
    case 32: return Type::b32;
    default: return Type::b64;
  }
}

Type type_of(const OperandRule& rule, const Instruction& instruction) {
  const unsigned bits = bits_of(instruction.type());
  switch (rule.type_letter) {
    case 'T': return instruction.types[0];
    case 'U': return instruction.types[1];
    case 'W': return bits == 16 ? Type::u32 : Type::u64;
    case 'H': return bits_type(bits / 2);
    case 'Q': return bits_type(bits / 4);
    default: return rule.type;
  }
}

bool is_integer(Type type) {
  return is_signed(type) || info(type).kind == TypeKind::unsigned_integer;
}

// Whether a register of one type may hold an operand of the other, given that their sizes suit.
// ptxas lets a packed register, and one in a vector of mixed types, stand for anything.
bool kinds_agree(Type held, Type wanted, bool in_vector) {
  if (is_packed(held) || is_packed(wanted)) return true;
  if (in_vector && bits_of(held) == bits_of(wanted)) return true;
  if (is_float(held))
    return !is_integer(wanted) && (!is_float(wanted) || bits_of(held) == bits_of(wanted));
  return !is_integer(held) || !is_float(wanted) || in_vector;
}

// Old code reads the coordinates as 16 bits, and %gridid as 32.
bool may_be_read_narrower(Special special) {
  return special <= Special::nctaid_z || special == Special::gridid;
}

bool selector_fits(const Operand& operand, unsigned lanes, bool is_result) {
  const unsigned parts = operand.selector_unit == 'b' ? 4 : 2;  // of one register
  if (lanes == 1) return operand.selector_digits == 1 && operand.selector < parts;
  if (lanes != parts || (!is_result && operand.selector_digits != lanes)) return false;
  int previous = -1;
  for (unsigned at = 0; at < operand.selector_digits; ++at) {
    const int digit = operand.selector >> (4 * at) & 0xF;
    if (digit >= static_cast<int>(is_result ? parts : 2 * parts)) return false;
    if (is_result && digit <= previous) return false;
    previous = digit;
  }
  return true;
}

// The checks of one operand. A cause continues the sentence "operand 2 of 'add.u32' ...".
class OperandCheck {
 public:
  OperandCheck(const Site& site, const OperandRule& rule, bool is_result)
      : site_(site), rule_(rule), type_(type_of(rule, site.instruction)), is_result_(is_result) {}

  Verdict check(const Operand& operand) const {
    using enum OperandRule::Shape;
    switch (rule_.shape) {
      case value: return check_with_partner(operand);
      case address: return check_address(operand);
      case tuple:
        return require(operand.kind == Kind::tuple,
                       "a texture or surface with coordinates, as in [t, {x, y}]");
      case label: return require(operand.kind == Kind::label, "the label of an instruction");
      case labels:
        return require(operand.kind == Kind::branch_targets, "the label of a .branchtargets");
    }
    return std::nullopt;
  }

 private:
  static Verdict require(bool holds, std::string_view what) {
    if (holds) return std::nullopt;
    return Flaw{"is of the wrong kind", fmt::format("give {}", what)};
  }

  std::string wanted() const {
    if (type_ == Type::none) return "a register";
    if (type_ == Type::pred) return "a .pred register";
    const bool declarable =
        !is_packed(type_) && (is_integer(type_) || type_ == Type::f32 || type_ == Type::f64);
    return fmt::format("a .b{}{} register", bits_of(type_),
                       declarable ? fmt::format(" or .{}", info(type_).name) : "");
  }

  Verdict check_with_partner(const Operand& operand) const {
    using enum OperandRule::Partner;
    if (operand.kind != Kind::pair || rule_.partner == none) {
      return rule_.partner == required ? require(false, "two results, as in a|p")
                                       : check_value(operand);
    }
    const Operand& second = operand.elements[1];
    if (second.kind != Kind::sink) {
      const OperandRule predicate{.type = Type::pred};
      if (Verdict flaw = OperandCheck(site_, predicate, true).check(second)) return flaw;
    }
    return check_value(operand.elements[0]);
  }

  Verdict check_value(const Operand& operand) const {
    if (operand.kind == Kind::sink && rule_.sink) return std::nullopt;
    const unsigned length = rule_.length == OperandRule::kInstructionLength
                                ? site_.instruction.vector_width()
                                : rule_.length;
    const bool is_vector = operand.kind == Kind::vector;
    if (length != OperandRule::kAnyLength && length != (is_vector ? operand.elements.size() : 1)) {
      if (length == 1) return Flaw{"is a vector", "give " + wanted()};
      return Flaw{fmt::format("is not a vector of {}", length),
                  fmt::format("give {} elements in braces", length)};
    }
    if (!is_vector) return check_scalar(operand, false);
    for (const Operand& element : operand.elements) {
      // A store of 32 bytes may leave gaps.
      const bool may_be_sink = is_result_ || (rule_.wider && length * bits_of(type_) == 256);
      if (element.kind == Kind::sink && may_be_sink) continue;
      if (Verdict flaw = check_scalar(element, true)) return flaw;
    }
    return std::nullopt;
  }

  Verdict check_scalar(const Operand& operand, bool in_vector) const {
    Verdict flaw = check_kind(operand, in_vector);
    if (flaw) flaw->progress = 1;
    return flaw;
  }

  Verdict check_kind(const Operand& operand, bool in_vector) const {
    if (operand.address)
      return Flaw{"is an address in brackets", "load it first, and give " + wanted()};
    if (rule_.literal && operand.kind != Kind::integer) return require(false, "an integer literal");
    if (operand.kind == Kind::reg) return check_register(operand, in_vector);
    if (is_result_) return Flaw{"cannot be written", "give " + wanted()};
    if (operand.is_literal()) return check_literal(operand, in_vector);
    if (operand.kind == Kind::special) return check_special(operand, in_vector);
    if (operand.kind == Kind::function || site_.variable(operand) != nullptr)
      return check_symbol(operand);
    return require(false, wanted());
  }

  Verdict check_register(const Operand& operand, bool in_vector) const {
    const auto& [name, held] = site_.function.registers[operand.id];
    const bool size_suits =
        bits_of(held) == bits_of(type_) || (rule_.wider && bits_of(held) > bits_of(type_));
    if (type_ != Type::none && (!size_suits || !kinds_agree(held, type_, in_vector))) {
      return Flaw{fmt::format("is {}, a .{} register", name, info(held).name), "give " + wanted()};
    }
    if (operand.value != 0) return Flaw{"has an offset", "add it in an instruction of its own"};
    if (operand.negated && (is_result_ || (held != Type::pred && !rule_.negated))) {
      return Flaw{"is negated", "negate it in an instruction of its own"};
    }
    if (operand.selector_unit != 0 && !selector_fits(operand, rule_.selector_lanes, is_result_)) {
      return Flaw{"has a selector that this instruction does not take", "remove or correct it"};
    }
    return std::nullopt;
  }

  Verdict check_literal(const Operand& operand, bool in_vector) const {
    if (type_ == Type::none) return std::nullopt;
    const bool is_whole = operand.kind == Kind::integer;
    if (type_ == Type::f32 || type_ == Type::f64) {
      if (!is_whole) return std::nullopt;
      return Flaw{"is an integer", "write a floating-point literal, such as 1.0 or 0f3F800000"};
    }
    if (is_float(type_)) return Flaw{"is a literal", "move its bits into " + wanted()};
    if (!is_whole) {
      const bool size_suits = bits_of(type_) == (operand.kind == Kind::f32 ? 32 : 64) ||
                              (in_vector && bits_of(type_) == 32);
      if ((info(type_).kind == TypeKind::bits || in_vector) && size_suits) return std::nullopt;
      return Flaw{"is a floating-point literal", "write an integer"};
    }
    const auto value = static_cast<std::uint64_t>(operand.value);
    if (rule_.below != 0 && value >= rule_.below) {
      return Flaw{"is out of range", fmt::format("write 0 to {}", rule_.below - 1)};
    }
    if (rule_.values.empty() || std::ranges::count(rule_.values, operand.value) != 0)
      return std::nullopt;
    std::string fix = "write";
    for (const std::int64_t allowed : rule_.values) {
      fix += fmt::format("{} {}", allowed == rule_.values[0] ? "" : " or", allowed);
    }
    return Flaw{"is out of range", fix};
  }

  Verdict check_special(const Operand& operand, bool in_vector) const {
    const auto special = static_cast<Special>(operand.id);
    const Type held = type_of(special);
    if (!rule_.special && !in_vector)
      return Flaw{"is a special register", "copy it to a register with mov first"};
    const bool narrower = bits_of(type_) < bits_of(held) && type_ != Type::pred &&
                          (rule_.wider || may_be_read_narrower(special));
    if (type_ == Type::none ||
        ((!is_float(type_) || in_vector) && (bits_of(type_) == bits_of(held) || narrower))) {
      return std::nullopt;
    }
    return Flaw{fmt::format("is {}, a .{} register", name_of(special), info(held).name),
                fmt::format("read it with mov.{}", info(held).name)};
  }

  Verdict check_symbol(const Operand& operand) const {
    if (!rule_.symbol && operand.kind != Kind::function) {
      return Flaw{"is the name of a variable or function",
                  "take its address with mov, or its value with ld"};
    }
    const Variable* variable = site_.variable(operand);
    const bool is_global = variable != nullptr && variable->space == Space::global;
    if (is_float(type_) || bits_of(type_) < (is_global ? 64 : 16) || bits_of(type_) > 64) {
      return Flaw{"is an address, which this type cannot hold", "use .u64"};
    }
    if (!rule_.symbol || site_.instruction.space == Space::generic) return std::nullopt;
    if (variable == nullptr) return require(site_.instruction.space == Space::global, "a variable");
    return check_space(*variable, site_.instruction.space);
  }

  static Verdict check_space(const Variable& variable, Space space) {
    const Space home = variable.space;
    const bool reachable =
        space == home || (space == Space::shared_cluster && home == Space::shared) ||
        (space == Space::generic && home != Space::constant && home != Space::param);
    if (reachable) return std::nullopt;
    return Flaw{fmt::format("is {}, which lies in .{} memory", variable.name, name_of(home)),
                fmt::format("name .{} in the instruction", name_of(home)), 1};
  }

  Verdict check_address(const Operand& operand) const {
    const Variable* variable = site_.variable(operand);
    if (!operand.address || operand.negated || operand.selector_unit != 0 ||
        (variable == nullptr && operand.kind != Kind::reg && operand.kind != Kind::integer)) {
      return require(false, "an address in brackets, such as [%rd1+4] or [name]");
    }
    const Space space = rule_.space.value_or(site_.instruction.space);
    if (variable != nullptr) return rule_.any_space ? std::nullopt : check_space(*variable, space);
    if (operand.kind == Kind::integer) return std::nullopt;
    const auto& [name, held] = site_.function.registers[operand.id];
    const bool needs_64 = !rule_.any_space && (space == Space::generic || space == Space::global);
    if (!is_float(held) && held != Type::pred && bits_of(held) <= 64 &&
        (!needs_64 || bits_of(held) != 32)) {
      return std::nullopt;
    }
    return Flaw{fmt::format("has its address in {}, a .{} register", name, info(held).name),
                "use a .b64 or .u64 register", 1};
  }

  const Site& site_;
  const OperandRule& rule_;
  Type type_;
  bool is_result_;
};

bool is_called_for(const OperandRule& rule, const Instruction& instruction) {
  return rule.only_with.empty() || std::ranges::any_of(rule.only_with, [&](Modifier modifier) {
           return instruction.has(modifier);
         });
}

}  // namespace

std::optional<Flaw> check_operands(const Site& site, const Form& form) {
  const Instruction& instruction = site.instruction;
  std::size_t least = 0;
  std::size_t most = 0;
  for (const OperandRule& rule : form.operands) {
    if (!is_called_for(rule, instruction)) continue;
    ++most;
    if (!rule.optional) ++least;
  }
  const std::size_t given = instruction.operands.size();
  if (given < least || (given > most && !form.more_operands)) {
    const std::size_t bound = given < least ? least : most;
    const bool exact = least == most && !form.more_operands;
    return Flaw{fmt::format("'{}' takes {}{}, not {}", mnemonic(instruction),
                            exact           ? ""
                            : given < least ? "at least "
                                            : "at most ",
                            counted(bound, "operand"), given),
                given < least ? "add the missing ones" : "remove the extra ones"};
  }

  std::size_t spare = given - least;
  std::size_t at = 0;
  for (const OperandRule& rule : form.operands) {
    if (!is_called_for(rule, instruction) || (rule.optional && spare == 0)) continue;
    if (rule.optional) --spare;
    const bool is_result = at == 0 && writes_first_operand(instruction);
    Verdict flaw = OperandCheck(site, rule, is_result).check(instruction.operands[at++]);
    if (!flaw) continue;
    flaw->cause = fmt::format("operand {} of '{}' {}", at, mnemonic(instruction), flaw->cause);
    flaw->progress += 2 * at;
    return flaw;
  }
  return std::nullopt;
}

}  // namespace lanewise::ptx
