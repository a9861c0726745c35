#include "ptx/linker.hpp"

#include <fmt/core.h>

#include <unordered_map>

#include "ptx/signature.hpp"
#include "ptx/unique_names.hpp"

namespace lanewise::ptx {
namespace {

// Of two symbols with one name, the stronger stands.
enum class Strength : std::uint8_t { declaration, weak, common, strong };

Strength strength_of(Linkage linkage, bool is_defined) {
  if (!is_defined) return Strength::declaration;
  if (linkage == Linkage::weak) return Strength::weak;
  return linkage == Linkage::common ? Strength::common : Strength::strong;
}

Strength strength_of(const Variable& variable) {
  return strength_of(variable.linkage, variable.linkage != Linkage::external);
}

Strength strength_of(const Function& function) {
  return strength_of(function.linkage, function.is_defined() || function.alias_of != kNone);
}

// .extern .shared stands for a launch's dynamic memory unless some module defines the name.
bool is_dynamic_shared(const Variable& variable) {
  return variable.space == Space::shared && variable.linkage == Linkage::external;
}

class Linker {
 public:
  void add(Module module) {
    merge_settings(module);
    const auto first_unit = static_cast<std::uint32_t>(linked_.units.size());
    const auto first_origin = static_cast<std::uint32_t>(linked_.origins.size());
    std::ranges::move(module.units, std::back_inserter(linked_.units));
    merge_origins(module);

    std::vector<std::uint32_t> variable_ids;
    std::vector<FunctionId> function_ids;
    for (Variable& variable : module.variables) {
      variable.unit += first_unit;
      variable_ids.push_back(place(variable, linked_.variables, Operand::Kind::module_variable));
    }
    for (Function& function : module.functions) {
      function.unit += first_unit;
      function_ids.push_back(place(function, linked_.functions, Operand::Kind::function));
    }
    for_each_operand(module, [&](Operand& operand) {
      if (operand.kind == Operand::Kind::module_variable) operand.id = variable_ids[operand.id];
      if (operand.kind == Operand::Kind::function) operand.id = function_ids[operand.id];
    });
    for (std::size_t at = 0; at < module.variables.size(); ++at) {
      merge(linked_.variables[variable_ids[at]], std::move(module.variables[at]));
    }
    for (std::size_t at = 0; at < module.functions.size(); ++at) {
      renumber(module.functions[at], function_ids, first_origin);
      merge(linked_.functions[function_ids[at]], std::move(module.functions[at]));
    }
  }

  Module finish() {
    resolve_aliases();
    rename_internal_clashes();
    return std::move(linked_);
  }

 private:
  void merge_settings(const Module& module) {
    linked_.version = std::max(linked_.version, module.version);
    // Of sm_90 and sm_90a, the second has all the features.
    if (std::pair(module.architecture, module.target.size()) >
        std::pair(linked_.architecture, linked_.target.size())) {
      linked_.architecture = module.architecture;
      linked_.target = module.target;
    }
    linked_.debug |= module.debug;
    linked_.independent_textures |= module.independent_textures;
    for (const std::string& pragma : module.pragmas) {
      if (std::ranges::count(linked_.pragmas, pragma) == 0) linked_.pragmas.push_back(pragma);
    }
  }

  void merge_origins(Module& module) {
    std::vector<std::uint32_t> file_ids;
    for (std::string& path : module.files) {
      const auto [file, is_new] = files_.try_emplace(path, linked_.files.size());
      if (is_new) linked_.files.push_back(std::move(path));
      file_ids.push_back(file->second);
    }
    const std::size_t first_origin = linked_.origins.size();
    for (Origin origin : module.origins) {
      origin.file = file_ids[origin.file];
      if (origin.inlined_at != kNone) origin.inlined_at += first_origin;
      if (origin.function != kNone) origin.function += linked_.inlined_functions.size();
      linked_.origins.push_back(origin);
    }
    std::ranges::move(module.inlined_functions, std::back_inserter(linked_.inlined_functions));
  }

  // The symbol's index in the linked module. A new one is a nameless entry until merge() fills it.
  template <typename Symbol>
  std::uint32_t place(const Symbol& symbol, std::vector<Symbol>& symbols, Operand::Kind kind) {
    const auto next = static_cast<std::uint32_t>(symbols.size());
    if (symbol.linkage != Linkage::internal) {
      const auto [entry, is_new] =
          visible_.try_emplace(symbol.name, Visible{kind, next, where(symbol)});
      if (entry->second.kind != kind) {
        fail(symbol, "is a variable in one module and a function in another", entry->second.first,
             "rename one of them");
      }
      if (!is_new) return entry->second.id;
    }
    symbols.emplace_back();
    return next;
  }

  static void renumber(Function& function, const std::vector<FunctionId>& function_ids,
                       std::uint32_t first_origin) {
    if (function.alias_of != kNone) function.alias_of = function_ids[function.alias_of];
    for (Prototype& prototype : function.prototypes) {
      for (FunctionId& target : prototype.targets) target = function_ids[target];
    }
    for (Instruction& instruction : instructions_of(function)) {
      if (instruction.origin != kNone) instruction.origin += first_origin;
    }
  }

  void merge(Variable& known, Variable variable) const {
    if (known.name.empty()) {
      known = std::move(variable);
      return;
    }
    const bool is_common = known.linkage == Linkage::common || variable.linkage == Linkage::common;
    const bool sizes_differ =
        known.size() != 0 && variable.size() != 0 && known.size() != variable.size();
    const std::uint32_t alignment = std::max(known.alignment, variable.alignment);
    const bool both_common =
        known.linkage == Linkage::common && variable.linkage == Linkage::common;
    if (supersedes(variable, known) || (both_common && variable.size() > known.size())) {
      std::swap(known, variable);
    }
    // `known` now stands, and `variable` gives way.
    if (known.space != variable.space ||
        (sizes_differ && (!is_common || variable.size() > known.size()) &&
         !is_dynamic_shared(known))) {
      fail(variable, "has another size or state space in another module", where(known),
           "declare it the same way in every source file");
    }
    known.alignment = alignment;
  }

  void merge(Function& known, Function function) const {
    if (known.name.empty()) {
      known = std::move(function);
      return;
    }
    if (known.is_kernel != function.is_kernel || signature_of(known) != signature_of(function)) {
      fail(function, "has other parameters or results in another module", where(known),
           "declare it the same way in every source file");
    }
    if (supersedes(function, known)) known = std::move(function);
  }

  template <typename Symbol>
  bool supersedes(const Symbol& symbol, const Symbol& known) const {
    if (strength_of(symbol) == Strength::strong && strength_of(known) == Strength::strong) {
      fail(symbol, "is defined twice", where(known),
           "define it in one source file, or make it static or inline");
    }
    return strength_of(symbol) > strength_of(known);
  }

  // The function behind an alias may have given way to another module's alias.
  void resolve_aliases() {
    for (Function& alias : linked_.functions) {
      for (std::size_t steps = 0; alias.alias_of != kNone; ++steps) {
        const Function& behind = linked_.functions[alias.alias_of];
        if (behind.alias_of == kNone) break;
        if (steps > linked_.functions.size()) {
          fail(alias, "is an alias of itself", where(behind), "give one of the functions a body");
        }
        alias.alias_of = behind.alias_of;
      }
    }
    bypass_aliases(linked_);
  }

  // Visible names stay, and so does the first of the internal symbols that share a name. A new name
  // is one that nothing in any module has.
  void rename_internal_clashes() {
    UniqueNames names;
    for (const auto& [name, symbol] : visible_) names.reserve(name);
    std::vector<std::string*> clashing;
    const auto reserve_internal = [&](auto& symbols) {
      for (auto& symbol : symbols) {
        if (symbol.linkage == Linkage::internal && !names.reserve(symbol.name)) {
          symbol.original_name = symbol.name;
          clashing.push_back(&symbol.name);
        }
      }
    };
    reserve_internal(linked_.variables);
    reserve_internal(linked_.functions);
    if (clashing.empty()) return;
    for (const Function& function : linked_.functions) {
      for (const Variable& variable : function.variables) names.reserve(variable.name);
      for (const Register& reg : function.registers) names.reserve(reg.name);
    }
    for (std::string* name : clashing) names.claim(*name);
  }

  template <typename Symbol>
  Location where(const Symbol& symbol) const {
    return {symbol.unit < linked_.units.size() ? linked_.units[symbol.unit] : "", symbol.line};
  }

  template <typename Symbol>
  [[noreturn]] void fail(const Symbol& symbol, std::string_view cause, const Location& other,
                         std::string fix) const {
    throw InputError(where(symbol),
                     fmt::format("'{}' {}: see {}", symbol.name, cause, to_string(other)),
                     std::move(fix));
  }

  struct Visible {
    Operand::Kind kind;
    std::uint32_t id;
    Location first;
  };

  Module linked_;
  std::unordered_map<std::string, Visible> visible_;
  std::unordered_map<std::string, std::uint32_t> files_;
};

}  // namespace

Module link(std::vector<Module> modules) {
  Linker linker;
  for (Module& module : modules) linker.add(std::move(module));
  return linker.finish();
}

}  // namespace lanewise::ptx
