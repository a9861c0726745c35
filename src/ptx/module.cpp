#include "ptx/module.hpp"

namespace lanewise::ptx {
namespace {

void visit_with_elements(Operand& operand, const std::function<void(Operand&)>& visit) {
  visit(operand);
  for (Operand& element : operand.elements) visit_with_elements(element, visit);
}

}  // namespace

std::optional<FunctionId> find_function(const Module& module, std::string_view name) {
  const auto found = std::ranges::find(module.functions, name, &Function::name);
  if (found == module.functions.end()) return std::nullopt;
  return static_cast<FunctionId>(found - module.functions.begin());
}

void for_each_operand(Module& module, const std::function<void(Operand&)>& visit) {
  const auto visit_initial_values = [&](std::vector<Variable>& variables) {
    for (Variable& variable : variables) {
      for (Relocation& relocation : variable.relocations) visit(relocation.target);
    }
  };
  visit_initial_values(module.variables);
  for (Function& function : module.functions) {
    visit_initial_values(function.variables);
    for (Instruction& instruction : instructions_of(function)) {
      for (Operand& operand : instruction.operands) visit_with_elements(operand, visit);
    }
  }
}

void bypass_aliases(Module& module) {
  const auto is_alias = [](const Function& function) { return function.alias_of != kNone; };
  if (std::ranges::none_of(module.functions, is_alias)) return;
  const auto bypass = [&](FunctionId& id) {
    if (is_alias(module.functions[id])) id = module.functions[id].alias_of;
  };
  for_each_operand(module, [&](Operand& operand) {
    if (operand.kind == Operand::Kind::function) bypass(operand.id);
  });
  for (Function& function : module.functions) {
    for (Prototype& prototype : function.prototypes)
      std::ranges::for_each(prototype.targets, bypass);
  }
}

Location ptx_location(const Module& module, const Function& function,
                      const Instruction& instruction) {
  return {function.unit < module.units.size() ? module.units[function.unit] : "", instruction.line};
}

std::vector<Location> source_locations(const Module& module, const Function& function,
                                       const Instruction& instruction) {
  std::vector<Location> locations;
  for (std::uint32_t at = instruction.origin; at != kNone; at = module.origins[at].inlined_at) {
    const Origin& origin = module.origins[at];
    if (origin.line != 0) locations.push_back({module.files[origin.file], origin.line});
  }
  if (locations.empty()) locations.push_back(ptx_location(module, function, instruction));
  return locations;
}

}  // namespace lanewise::ptx
