#include "ptx/print/function.hpp"

#include <fmt/core.h>

#include <map>
#include <utility>

#include "ptx/print/declarations.hpp"
#include "ptx/print/instruction.hpp"
#include "ptx/syntax/lexer.hpp"

namespace lanewise::ptx {
namespace {

using Kind = Operand::Kind;

template <typename Items, typename Print>
std::string join(const Items& items, std::string_view separator, Print print) {
  std::string text;
  for (const auto& item : items) text.append(text.empty() ? "" : separator).append(print(item));
  return text;
}

std::string print_register_type(Type type, std::size_t length) {
  return fmt::format(".reg {}.{}", length > 1 ? fmt::format(".v{} ", length) : "", info(type).name);
}

std::string print_formal(const Function& function, const Operand& formal) {
  if (formal.kind == Kind::variable) {
    return print_declarator(function.variables[formal.id], function.variables[formal.id].name);
  }
  const auto& [name, type] = function.registers[elements_of(formal)[0].id];
  return print_register_type(type, elements_of(formal).size()) + ' ' + name;
}

void print_head(const Function& function, bool with_tuning, std::string& text) {
  const auto formal = [&](const Operand& operand) { return print_formal(function, operand); };
  text.append(linkage_prefix(function.linkage)).append(function.is_kernel ? ".entry " : ".func ");
  if (!function.unified.empty()) text += fmt::format(".attribute(.unified({})) ", function.unified);
  if (!function.results.empty()) text += fmt::format("({}) ", join(function.results, ", ", formal));
  text += function.name;
  text += function.parameters.empty()
              ? "()"
              : fmt::format("(\n\t{}\n)", join(function.parameters, ",\n\t", formal));
  if (function.no_return) text += "\n.noreturn";
  for (const std::string& directive : function.directives) {
    if (with_tuning || directive.starts_with(".abi_")) text.append("\n").append(directive);
  }
  if (!with_tuning) return;
  const auto extent = [&](std::string_view directive, const std::optional<Extent>& size) {
    if (size) text += fmt::format("\n{} {}, {}, {}", directive, (*size)[0], (*size)[1], (*size)[2]);
  };
  extent(".reqntid", function.required_threads);
  extent(".maxntid", function.max_threads);
  extent(".reqnctapercluster", function.required_cluster);
  if (function.max_registers) text += fmt::format("\n.maxnreg {}", *function.max_registers);
  if (function.min_blocks_per_sm)
    text += fmt::format("\n.minnctapersm {}", *function.min_blocks_per_sm);
}

void mark_uses(const Operand& operand, std::vector<bool>& seen, std::vector<RegisterId>& order) {
  if (operand.kind == Kind::reg && !seen[operand.id]) {
    seen[operand.id] = true;
    order.push_back(operand.id);
  }
  for (const Operand& element : operand.elements) mark_uses(element, seen, order);
}

// By type and then by first use, so that the text does not depend on how they are numbered.
void print_registers(const Function& function, const WholeVectors& vectors, std::string& text) {
  constexpr std::size_t kNamesPerLine = 12;
  std::vector<bool> seen(function.registers.size());
  std::vector<RegisterId> order;
  for (const Operand& formal : function.results) mark_uses(formal, seen, order);
  for (const Operand& formal : function.parameters) mark_uses(formal, seen, order);
  order.clear();
  for (const Instruction& instruction : instructions_of(function)) {
    if (instruction.guard)
      mark_uses({.kind = Kind::reg, .id = instruction.guard.predicate}, seen, order);
    for (const Operand& operand : instruction.operands) mark_uses(operand, seen, order);
  }
  std::map<std::pair<Type, std::size_t>, std::vector<RegisterId>> by_type;
  for (const RegisterId id : order) {
    const WholeVectors::Member member = vectors.find(id);
    if (member.index == 0) by_type[{function.registers[id].type, member.length}].push_back(id);
  }
  for (const auto& [type, ids] : by_type) {
    for (std::size_t at = 0; at < ids.size(); at += kNamesPerLine) {
      const auto line = std::span(ids).subspan(at, std::min(kNamesPerLine, ids.size() - at));
      text +=
          fmt::format("\t{} {};\n", print_register_type(type.first, type.second),
                      join(line, ", ", [&](RegisterId id) { return function.registers[id].name; }));
    }
  }
}

void print_variables(const Module& module, const Function& function, std::string& text) {
  std::vector<bool> is_formal(function.variables.size());
  for (const auto* formals : {&function.results, &function.parameters}) {
    for (const Operand& formal : *formals) {
      if (formal.kind == Kind::variable) is_formal[formal.id] = true;
    }
  }
  for (std::size_t id = 0; id < function.variables.size(); ++id) {
    if (!is_formal[id])
      text.append("\t").append(print_variable(module, &function, function.variables[id]));
  }
}

std::string print_prototype(const Module& module, const Prototype& prototype) {
  if (!prototype.targets.empty()) {
    return ".calltargets " +
           join(prototype.targets, ", ", [&](FunctionId id) { return module.functions[id].name; });
  }
  const auto list = [](const std::vector<Variable>& formals) {
    return join(formals, ", ",
                [](const Variable& formal) { return print_declarator(formal, "_"); });
  };
  std::string text = ".callprototype ";
  if (!prototype.results.empty()) text += fmt::format("({}) ", list(prototype.results));
  text +=
      fmt::format("_ ({}){}", list(prototype.parameters), prototype.no_return ? " .noreturn" : "");
  for (const std::string& directive : prototype.directives) text.append(" ").append(directive);
  return text;
}

std::vector<bool> branched_to(const Function& function) {
  std::vector<bool> is_target(function.blocks.size());
  for (const BranchTargets& targets : function.branch_targets) {
    for (const BlockId block : targets.blocks) is_target[block] = true;
  }
  for (const Instruction& instruction : instructions_of(function)) {
    for (const Operand& operand : instruction.operands) {
      if (operand.kind == Kind::label) is_target[operand.id] = true;
    }
  }
  return is_target;
}

}  // namespace

void print_function_declaration(const Function& function, std::string& text) {
  print_head(function, false, text);
  text += ";\n";
}

void print_function_definition(const Module& module, const Function& function, LinePrinter& lines,
                               std::string& text) {
  print_head(function, true, text);
  text += "\n{\n";
  WholeVectors vectors;
  vectors.add_those_in(function.results);
  vectors.add_those_in(function.parameters);
  for (const Instruction& instruction : instructions_of(function))
    vectors.add_those_passed_by(instruction);
  print_registers(function, vectors, text);
  print_variables(module, function, text);
  for (const Prototype& prototype : function.prototypes) {
    text += fmt::format("\t{}: {};\n", prototype.name, print_prototype(module, prototype));
  }
  for (const BranchTargets& targets : function.branch_targets) {
    text +=
        fmt::format("\t{}: .branchtargets {};\n", targets.name,
                    join(targets.blocks, ", ", [&](BlockId id) { return label_of(function, id); }));
  }
  lines.start_function();
  const std::vector<bool> is_target = branched_to(function);
  for (BlockId id = 0; id < function.blocks.size(); ++id) {
    if (is_target[id]) text.append(label_of(function, id)).append(":\n");
    for (const std::string& pragma : function.blocks[id].pragmas) {
      text += fmt::format("\t.pragma {};\n", string_token(pragma));
    }
    for (const Instruction& instruction : function.blocks[id].instructions) {
      lines.move_to(instruction.origin);
      if (instruction.used_bytes != 0) {
        text += fmt::format("\t.pragma \"used_bytes_mask {}\";\n", instruction.used_bytes);
      }
      text += '\t';
      print_instruction(module, function, vectors, instruction, text);
      text += ";\n";
    }
  }
  text += "}\n";
}

}  // namespace lanewise::ptx
