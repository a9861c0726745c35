#include "ptx/printer.hpp"

#include <fmt/core.h>

#include "ptx/print/declarations.hpp"
#include "ptx/print/function.hpp"
#include "ptx/print/instruction.hpp"
#include "ptx/syntax/lexer.hpp"

namespace lanewise::ptx {
namespace {

// A variable that an earlier one's initial value refers to, as can happen after linking, is
// announced with .extern.
void print_variables(const Module& module, std::string& text) {
  std::vector<bool> announced(module.variables.size());
  for (std::size_t id = 0; id < module.variables.size(); ++id) {
    for (const Relocation& relocation : module.variables[id].relocations) {
      const Operand& target = relocation.target;
      if (target.kind != Operand::Kind::module_variable || target.id <= id || announced[target.id])
        continue;
      announced[target.id] = true;
      const Variable& later = module.variables[target.id];
      text += fmt::format(".extern {};\n", print_declarator(later, later.name));
    }
    text += print_variable(module, nullptr, module.variables[id]);
  }
}

}  // namespace

// The `debug` target is left out, since it calls for DWARF sections, which a Module does not keep.
std::string print(const Module& module) {
  std::string text = fmt::format(".version {}.{}\n.target {}{}\n.address_size 64\n\n",
                                 module.version / 10, module.version % 10, module.target,
                                 module.independent_textures ? ", texmode_independent" : "");
  LinePrinter lines(module, text);
  lines.print_files();
  for (const std::string& pragma : module.pragmas)
    text += fmt::format(".pragma {};\n", string_token(pragma));
  for (const Function& function : module.functions) print_function_declaration(function, text);
  print_variables(module, text);
  for (const Function& function : module.functions) {
    if (!function.is_defined()) continue;
    text += '\n';
    print_function_definition(module, function, lines, text);
  }
  for (const Function& alias : module.functions) {
    if (alias.alias_of == kNone) continue;
    text += fmt::format(".alias {}, {};\n", alias.name, module.functions[alias.alias_of].name);
  }
  lines.print_names();
  return text;
}

std::string print(const Module& module, const Function& function, const Instruction& instruction) {
  std::string text;
  print_instruction(module, function, WholeVectors(), instruction, text);
  return text;
}

}  // namespace lanewise::ptx
