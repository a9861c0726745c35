// Matches a mnemonic against its opcode's forms, and says what keeps it from the nearest.
#include <fmt/core.h>

#include "ptx/verify/checks.hpp"

namespace lanewise::ptx {
namespace {

std::size_t type_count(const Instruction& instruction) {
  return std::ranges::find(instruction.types, Type::none) - instruction.types.begin();
}

// How many of the first types agree with the form.
std::size_t agreeing_types(const Form& form, const Instruction& instruction) {
  std::size_t at = 0;
  while (at < form.types.size() && form.types[at][static_cast<int>(instruction.types[at])]) ++at;
  return at;
}

bool has_types_of(const Form& form, const Instruction& instruction) {
  return agreeing_types(form, instruction) == form.types.size() &&
         (form.more_words || type_count(instruction) == form.types.size());
}

bool has_space_of(const Form& form, const Instruction& instruction) {
  return form.more_words || form.spaces[static_cast<int>(instruction.space)];
}

struct Differences {
  std::size_t count = 0;
  std::optional<Modifier> stray;
  const ModifierGroup* missing = nullptr;
};

Differences compare_modifiers(const Form& form, const Instruction& instruction) {
  Differences differences;
  std::uint64_t filled = 0;
  for (const Modifier modifier : instruction.modifiers) {
    std::size_t group = 0;
    while (group < form.modifiers.size() &&
           ((filled >> group & 1) != 0 ||
            std::ranges::count(form.modifiers[group].choices, modifier) == 0)) {
      ++group;
    }
    if (group < form.modifiers.size()) {
      filled |= std::uint64_t{1} << group;
    } else if (!form.more_words) {
      ++differences.count;
      if (!differences.stray) differences.stray = modifier;
    }
  }
  for (std::size_t group = 0; group < form.modifiers.size(); ++group) {
    if (form.modifiers[group].optional || (filled >> group & 1) != 0) continue;
    ++differences.count;
    if (differences.missing == nullptr) differences.missing = &form.modifiers[group];
  }
  return differences;
}

Flaw explain_types(const Instruction& instruction) {
  const std::vector<Form>& forms = forms_of(instruction.opcode);
  std::size_t at = 0;
  for (const Form& form : forms) at = std::max(at, agreeing_types(form, instruction));
  Form::TypeSet allowed;
  for (const Form& form : forms) {
    if (at < form.types.size() && agreeing_types(form, instruction) == at)
      allowed |= form.types[at];
  }
  std::vector<std::string_view> names;
  for (std::size_t type = 0; type < allowed.size(); ++type) {
    if (allowed[type]) names.push_back(kTypes[type].name);
  }
  if (at == type_count(instruction)) return {"lacks a type", "add " + list_of_words(names)};
  const std::string_view wrong = info(instruction.types[at]).name;
  if (names.empty()) return {"has a type too many", fmt::format("remove .{}", wrong)};
  return {fmt::format("cannot have the type .{} there", wrong), "use " + list_of_words(names)};
}

Flaw explain_space(const Form& form, const Instruction& instruction) {
  std::vector<std::string_view> names;
  for (std::size_t space = 1; space < form.spaces.size(); ++space) {
    if (form.spaces[space]) names.push_back(name_of(static_cast<Space>(space)));
  }
  if (instruction.space == Space::generic)
    return {"lacks a state space", "add " + list_of_words(names)};
  return {fmt::format("cannot work on .{} memory", name_of(instruction.space)),
          names.empty() ? "remove the state space" : "use " + list_of_words(names)};
}

std::string list_of_modifiers(const ModifierGroup& group) {
  std::vector<std::string_view> names;
  names.reserve(group.choices.size());
  for (const Modifier modifier : group.choices) names.push_back(name_of(modifier));
  return list_of_words(names);
}

}  // namespace

std::string list_of_words(const std::vector<std::string_view>& words) {
  std::string list;
  for (std::size_t at = 0; at < words.size(); ++at) {
    list.append(at == 0 ? "." : at + 1 == words.size() ? " or ." : ", .").append(words[at]);
  }
  return list;
}

bool has_words_of(const Form& form, const Instruction& instruction) {
  return has_types_of(form, instruction) && has_space_of(form, instruction) &&
         compare_modifiers(form, instruction).count == 0;
}

Flaw explain_words(const Instruction& instruction) {
  const Form* nearest = nullptr;
  std::size_t least = 0;
  ModifierGroup missing;  // whatever would complete one of the nearest forms
  for (const Form& form : forms_of(instruction.opcode)) {
    if (!has_types_of(form, instruction)) continue;
    const Differences differences = compare_modifiers(form, instruction);
    // A form that takes any words is near only to a mnemonic that has its own.
    const std::size_t distance = (form.more_words ? 100 : 2) * differences.count +
                                 (differences.stray ? 1 : 0) +
                                 (has_space_of(form, instruction) ? 0 : 2);
    if (nearest == nullptr || distance < least) {
      nearest = &form;
      least = distance;
      missing.choices.clear();
    }
    if (distance > least || differences.missing == nullptr) continue;
    for (const Modifier choice : differences.missing->choices) {
      if (std::ranges::count(missing.choices, choice) == 0) missing.choices.push_back(choice);
    }
  }
  const auto has_types = [](const Form& form) { return !form.types.empty(); };
  if (nearest == nullptr ||
      (nearest->more_words && std::ranges::any_of(forms_of(instruction.opcode), has_types))) {
    return explain_types(instruction);
  }
  if (!has_space_of(*nearest, instruction)) return explain_space(*nearest, instruction);
  const std::optional<Modifier> stray = compare_modifiers(*nearest, instruction).stray;
  if (!stray) return {"lacks a modifier", "add " + list_of_modifiers(missing)};
  return {fmt::format("cannot have .{} with its other words", name_of(*stray)),
          missing.choices.empty() ? "remove it" : "use " + list_of_modifiers(missing)};
}

}  // namespace lanewise::ptx
