#include "ptx/syntax/words.hpp"

#include <charconv>
#include <unordered_map>

#include "ptx/limits.hpp"

namespace lanewise::ptx {
namespace {

// Each is one more than the last enumerator.
constexpr int kOpcodes = std::size({
    0,
#define OPCODE(...) 0,
#include "ptx/opcodes.def"
});
constexpr int kModifiers = std::size({
#define MODIFIER(...) 0,
#include "ptx/modifiers.def"
});
constexpr int kSpecials = std::size({
#define SPECIAL(...) 0,
#include "ptx/specials.def"
});

std::string_view name_of(Type type) { return info(type).name; }

// The enumerator from First to just before End that has the given name.
template <typename Enum, int First, int End>
std::optional<Enum> find_by_name(std::string_view word) {
  // Never destroyed: a program's exit handlers may still launch kernels.
  static const auto& table = *[] {
    auto* names = new std::unordered_map<std::string_view, int>;
    for (int value = First; value < End; ++value) {
      names->emplace(name_of(static_cast<Enum>(value)), value);
    }
    return names;
  }();
  const auto found = table.find(word);
  if (found == table.end()) return std::nullopt;
  return static_cast<Enum>(found->second);
}

// The number in a name such as "%pm3_64", if it is below `count`.
std::optional<std::int64_t> number_in(std::string_view name, std::string_view prefix,
                                      std::string_view suffix, unsigned count) {
  if (!name.starts_with(prefix)) return std::nullopt;
  const char* end = name.data() + name.size();
  unsigned number = 0;
  const auto [rest, error] = std::from_chars(name.data() + prefix.size(), end, number);
  if (error != std::errc{} || std::string_view(rest, end) != suffix || number >= count) {
    return std::nullopt;
  }
  return number;
}

bool add_space(Instruction& instruction, std::string_view word) {
  using Qualifier = WordOrder::Qualifier;
  const Qualifier qualifier = word == "shared::cta"    ? Qualifier::cta
                              : word == "param::entry" ? Qualifier::entry
                              : word == "param::func"  ? Qualifier::func
                                                       : Qualifier::none;
  const std::optional<Space> space =
      find_space(qualifier == Qualifier::none ? word : word.substr(0, word.find(':')));
  if (!space || instruction.space != Space::generic) return false;
  instruction.space = *space;
  instruction.word_order.space_qualifier = qualifier;
  instruction.word_order.modifiers_before_space = instruction.modifiers.size();
  return true;
}

bool add_word(Instruction& instruction, std::string_view word) {
  if (const std::optional<Type> type = find_type(word)) {
    auto* const slot = std::ranges::find(instruction.types, Type::none);
    if (slot == instruction.types.end()) return false;
    if (slot == instruction.types.begin()) {
      instruction.word_order.modifiers_before_types = instruction.modifiers.size();
    }
    *slot = *type;
    return true;
  }
  if (add_space(instruction, word)) return true;
  const std::optional<Modifier> modifier = find_modifier(word);
  // A repeated word says nothing new, except in a matrix's layouts and a policy's priorities.
  const bool may_repeat = modifier == Modifier::row || modifier == Modifier::col ||
                          instruction.opcode == Opcode::createpolicy;
  if (modifier && (may_repeat || !instruction.has(*modifier)))
    instruction.modifiers.push_back(*modifier);
  return modifier && instruction.modifiers.size() <= kMaxModifiers;
}

}  // namespace

std::optional<Opcode> find_opcode(std::string_view word) {
  return find_by_name<Opcode, 1, kOpcodes>(word);
}

std::optional<Modifier> find_modifier(std::string_view word) {
  return find_by_name<Modifier, 0, kModifiers>(word);
}

std::optional<Type> find_type(std::string_view word) {
  return find_by_name<Type, 1, std::size(kTypes)>(word);
}

std::optional<Space> find_space(std::string_view word) {
  return find_by_name<Space, 1, static_cast<int>(Space::tex) + 1>(word);
}

std::optional<Operand> find_special(std::string_view name) {
  const auto operand = [](Special special, std::int64_t number) {
    return Operand{
        .kind = Operand::Kind::special, .id = static_cast<std::uint32_t>(special), .value = number};
  };
  if (const auto number = number_in(name, "%envreg", "", 32))
    return operand(Special::envreg, *number);
  if (const auto number = number_in(name, "%pm", "", 8)) return operand(Special::pm, *number);
  if (const auto number = number_in(name, "%pm", "_64", 8)) return operand(Special::pm_64, *number);
  const std::optional<Special> special = find_by_name<Special, 0, kSpecials>(name);
  if (special && special < Special::envreg) return operand(*special, 0);
  Operand vector{.kind = Operand::Kind::vector};
  for (const char* axis : {".x", ".y", ".z"}) {
    const auto element = find_by_name<Special, 0, kSpecials>(std::string(name) + axis);
    if (!element) return std::nullopt;
    vector.elements.push_back(operand(*element, 0));
  }
  vector.elements.push_back({.kind = Operand::Kind::integer});
  return vector;
}

Instruction decode_mnemonic(std::string_view mnemonic) {
  std::size_t dot = mnemonic.find('.');
  Instruction instruction{.opcode = find_opcode(mnemonic.substr(0, dot)).value_or(Opcode::unknown)};
  bool known = instruction.opcode != Opcode::unknown;
  while (known && dot != std::string_view::npos) {
    const std::size_t start = dot + 1;
    dot = mnemonic.find('.', start);
    known = add_word(instruction, mnemonic.substr(start, dot - start));
  }
  return known ? instruction : Instruction{.spelling = std::string(mnemonic)};
}

}  // namespace lanewise::ptx
