#include "ptx/verify/forms.hpp"

#include <charconv>
#include <string>

#include "ptx/syntax/words.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace lanewise::ptx {
namespace {

constexpr std::string_view kRows[] = {
    "",
#define OPCODE(identifier, spelling, instruction_class, effects, divergence, result, forms) forms,
#include "ptx/opcodes.def"
};

struct WordSet {
  std::string_view name;
  std::string_view text;
};

constexpr WordSet kWordSets[] = {
#define WORD_SET(name, text) {#name, text},
#include "ptx/verify/word_sets.def"
};

template <typename Value>
Value known(std::optional<Value> value, std::string_view word) {
  if (!value)
    throw InternalError("the instruction table has the unknown word " + std::string(word));
  return *value;
}

bool skip(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// Takes what stands before the first of `stops`.
std::string_view take_until(std::string_view& text, std::string_view stops) {
  const std::string_view taken = text.substr(0, text.find_first_of(stops));
  text.remove_prefix(taken.size());
  return taken;
}

// 0 if there are no digits.
unsigned take_number(std::string_view& text) {
  unsigned number = 0;
  text.remove_prefix(std::from_chars(text.data(), text.data() + text.size(), number).ptr -
                     text.data());
  return number;
}

// The pieces that are not empty, without the spaces around them.
std::vector<std::string_view> split(std::string_view text, std::string_view separator) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const std::string_view piece = text.substr(0, text.find(separator));
    text.remove_prefix(std::min(text.size(), piece.size() + separator.size()));
    if (!trim(piece).empty()) pieces.push_back(trim(piece));
  }
  return pieces;
}

std::string expand(std::string_view text) {
  std::string expanded(take_until(text, "$"));
  while (skip(text, "$")) {
    const std::string_view name = take_until(text, " |?;:,");
    const WordSet* set = std::ranges::find(kWordSets, name, &WordSet::name);
    expanded +=
        expand(known(set == std::end(kWordSets) ? std::nullopt : std::optional(set->text), name));
    expanded += take_until(text, "$");
  }
  return expanded;
}

std::vector<Modifier> read_modifiers(std::string_view choices) {
  std::vector<Modifier> modifiers;
  for (const std::string_view word : split(choices, "|")) {
    modifiers.push_back(known(find_modifier(word), word));
  }
  return modifiers;
}

void read_group(std::string_view group, Form& form) {
  const bool optional = group.ends_with('?');
  if (optional) group.remove_suffix(1);
  const bool second_space = skip(group, "^");
  const std::vector<std::string_view> words = split(group, "|");
  if (group == "...") {
    form.more_words = true;
  } else if (find_type(words[0])) {
    Form::TypeSet& types = form.types.emplace_back();
    for (const auto word : words) types.set(static_cast<int>(known(find_type(word), word)));
  } else if (!second_space && find_space(words[0])) {
    if (!optional) form.spaces.reset();
    for (const auto word : words) form.spaces.set(static_cast<int>(known(find_space(word), word)));
  } else {
    form.modifiers.push_back({read_modifiers(group), optional});
  }
}

void read_shape(std::string_view& text, OperandRule& rule) {
  using enum OperandRule::Shape;
  if (skip(text, "[")) {
    const std::string_view inside = take_until(text, "]");
    skip(text, "]");
    rule.shape = inside == "," ? tuple : address;
    rule.any_space = inside == "any";
    rule.space = find_space(inside);
    return;
  }
  const std::string_view word = take_until(text, "+_%&-#*{|.<(?");
  if (word == "label" || word == "labels") {
    rule.shape = word == "label" ? label : labels;
  } else if (word.size() == 1) {
    rule.type_letter = word[0];
  } else if (word != "any") {
    rule.type = known(find_type(word), word);
  }
}

OperandRule read_operand(std::string_view text) {
  using Partner = OperandRule::Partner;
  OperandRule rule;
  read_shape(text, rule);
  while (!text.empty()) {
    const char mark = text[0];
    text.remove_prefix(1);
    switch (mark) {
      case '+': rule.wider = true; break;
      case '_': rule.sink = true; break;
      case '%': rule.special = true; break;
      case '&': rule.symbol = true; break;
      case '-': rule.negated = true; break;
      case '#': rule.literal = true; break;
      case '*': rule.length = OperandRule::kInstructionLength; break;
      case '.': rule.selector_lanes = take_number(text); break;
      case '<': rule.below = take_number(text); break;
      case '{': rule.length = take_number(text); break;
      case '(':
      case ' ': rule.values.push_back(take_number(text)); break;
      case '|': rule.partner = skip(text, "P") ? Partner::required : Partner::optional; break;
      case '}':
      case ')':
      case 'p': break;
      case '?':
        rule.only_with = read_modifiers(text);
        rule.optional = rule.only_with.empty();
        return rule;
      default:
        throw InternalError(std::string("the instruction table has the unknown mark ") + mark);
    }
  }
  return rule;
}

std::vector<Form> read_row(std::string_view row) {
  const std::string text = expand(row);
  std::vector<Form> forms;
  std::size_t without_operands = 0;
  for (const std::string_view form : split(text, ";")) {
    std::size_t colon = form.find(':');
    while (colon != std::string_view::npos && form.substr(colon, 2) == "::") {
      colon = form.find(':', colon + 2);
    }
    forms.emplace_back();
    for (const auto group : split(form.substr(0, colon), " ")) read_group(group, forms.back());
    if (colon == std::string_view::npos) continue;
    for (; without_operands < forms.size(); ++without_operands) {
      Form& sharer = forms[without_operands];
      for (const std::string_view operand : split(form.substr(colon + 1), ", ")) {
        sharer.more_operands = operand == "...";
        if (!sharer.more_operands) sharer.operands.push_back(read_operand(operand));
      }
    }
  }
  return forms;
}

}  // namespace

const std::vector<Form>& forms_of(Opcode opcode) {
  // Never destroyed: a program's exit handlers may still launch kernels.
  static const auto& table = *[] {
    auto* rows = new std::vector<std::vector<Form>>;
    for (const std::string_view row : kRows) rows->push_back(read_row(row));
    return rows;
  }();
  return table[static_cast<int>(opcode)];
}

}  // namespace lanewise::ptx
