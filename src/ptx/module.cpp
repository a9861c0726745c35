#include "ptx/module.hpp"

namespace lanewise::ptx {

std::optional<FunctionId> find_function(const Module& module, std::string_view name) {
  const auto found = std::ranges::find(module.functions, name, &Function::name);
  if (found == module.functions.end()) return std::nullopt;
  return static_cast<FunctionId>(found - module.functions.begin());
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
