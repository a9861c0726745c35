#include "ptx/print/function.hpp"

#include <fmt/core.h>

#include <map>
#include <utility>

#include "ptx/print/declarations.hpp"
#include "ptx/syntax/lexer.hpp"

namespace lanewise::ptx {
namespace {

using Kind = Operand::Kind;

std::string label_of(const Function& function, BlockId block) {
  const std::string& label = function.blocks[block].label;
  return label.empty() ? fmt::format("$L__block{}", block) : label;
}

// A parameter that is a vector register is declared under a name of its own, and its elements,
// which are registers to us, are printed as name.x and so on.
std::string vector_name(const Function& function, const Operand& vector) {
  const std::string& first = function.registers[vector.elements[0].id].name;
  return first.substr(0, first.rfind('_'));
}

class InstructionPrinter {
 public:
  InstructionPrinter(const Module& module, const Function& function, std::string& text)
      : module_(module), function_(function), text_(text) {
    for (const auto* formals : {&function.results, &function.parameters}) {
      for (const Operand& formal : *formals) {
        for (std::size_t at = 0; at < formal.elements.size(); ++at) {
          vector_elements_[formal.elements[at].id] =
              vector_name(function, formal) + '.' + "xyzw"[at % 4];
        }
      }
    }
  }

  void print(const Instruction& instruction) {
    if (instruction.guard) {
      text_ += instruction.guard.negated ? "@!" : "@";
      text_.append(register_name(instruction.guard.predicate)).append(" ");
    }
    text_ += mnemonic(instruction);
    const char* separator = " ";
    for (const Operand& operand : instruction.operands) {
      if (operand.kind == Kind::list && operand.elements.empty()) continue;
      text_ += std::exchange(separator, ", ");
      print_operand(operand);
    }
  }

 private:
  const std::string& register_name(RegisterId id) const {
    const auto element = vector_elements_.find(id);
    return element == vector_elements_.end() ? function_.registers[id].name : element->second;
  }

  void print_elements(const Operand& operand, const char* open, const char* separator,
                      const char* close) {
    text_ += open;
    for (const Operand& element : operand.elements) {
      if (&element != operand.elements.data()) text_ += separator;
      print_operand(element);
    }
    text_ += close;
  }

  void print_operand(const Operand& operand) {
    if (operand.address) text_ += '[';
    if (operand.negated) {
      text_ += operand.kind == Kind::reg && function_.registers[operand.id].type != Type::pred
                   ? '-'
                   : '!';
    }
    print_base(operand);
    if (operand.selector_unit != 0) {
      text_ += fmt::format(".{}{:0{}x}", operand.selector_unit, operand.selector,
                           operand.selector_digits);
    }
    if (!operand.is_literal() && operand.kind != Kind::special)
      text_ += print_offset(operand.value);
    if (operand.address) text_ += ']';
  }

  void print_base(const Operand& operand) {
    switch (operand.kind) {
      case Kind::sink: text_ += '_'; break;
      case Kind::reg: text_ += register_name(operand.id); break;
      case Kind::special: print_special(operand); break;
      case Kind::integer:
      case Kind::f32:
      case Kind::f64: text_ += print_literal(operand); break;
      case Kind::module_variable: text_ += module_.variables[operand.id].name; break;
      case Kind::variable: text_ += function_.variables[operand.id].name; break;
      case Kind::function: text_ += module_.functions[operand.id].name; break;
      case Kind::label: text_ += label_of(function_, operand.id); break;
      case Kind::branch_targets: text_ += function_.branch_targets[operand.id].name; break;
      case Kind::prototype: text_ += function_.prototypes[operand.id].name; break;
      case Kind::vector: print_elements(operand, "{", ", ", "}"); break;
      case Kind::pair: print_elements(operand, "", "|", ""); break;
      case Kind::list: print_elements(operand, "(", ", ", ")"); break;
      case Kind::tuple: print_elements(operand, "[", ", ", "]"); break;
    }
  }

  void print_special(const Operand& operand) {
    const auto special = static_cast<Special>(operand.id);
    text_ += name_of(special);
    if (special >= Special::envreg) text_ += std::to_string(operand.value);
    if (special == Special::pm_64) text_ += "_64";
  }

  const Module& module_;
  const Function& function_;
  std::string& text_;
  std::map<RegisterId, std::string> vector_elements_;
};

template <typename Items, typename Print>
std::string join(const Items& items, std::string_view separator, Print print) {
  std::string text;
  for (const auto& item : items) text.append(text.empty() ? "" : separator).append(print(item));
  return text;
}

std::string print_formal(const Function& function, const Operand& formal) {
  if (formal.kind == Kind::variable) {
    return print_declarator(function.variables[formal.id], function.variables[formal.id].name);
  }
  const auto& [name, type] = function.registers[elements_of(formal)[0].id];
  if (formal.kind == Kind::reg) return fmt::format(".reg .{} {}", info(type).name, name);
  return fmt::format(".reg .v{} .{} {}", formal.elements.size(), info(type).name,
                     vector_name(function, formal));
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
void print_registers(const Function& function, std::string& text) {
  constexpr std::size_t kNamesPerLine = 12;
  std::vector<bool> seen(function.registers.size());
  std::vector<RegisterId> order;
  for (const Operand& formal : function.results) mark_uses(formal, seen, order);
  for (const Operand& formal : function.parameters) mark_uses(formal, seen, order);
  order.clear();
  for (const BasicBlock& block : function.blocks) {
    for (const Instruction& instruction : block.instructions) {
      if (instruction.guard)
        mark_uses({.kind = Kind::reg, .id = instruction.guard.predicate}, seen, order);
      for (const Operand& operand : instruction.operands) mark_uses(operand, seen, order);
    }
  }
  std::map<Type, std::vector<RegisterId>> by_type;
  for (const RegisterId id : order) by_type[function.registers[id].type].push_back(id);
  for (const auto& [type, ids] : by_type) {
    for (std::size_t at = 0; at < ids.size(); at += kNamesPerLine) {
      const auto line = std::span(ids).subspan(at, std::min(kNamesPerLine, ids.size() - at));
      text +=
          fmt::format("\t.reg .{} {};\n", info(type).name,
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
  for (const BasicBlock& block : function.blocks) {
    for (const Instruction& instruction : block.instructions) {
      for (const Operand& operand : instruction.operands) {
        if (operand.kind == Kind::label) is_target[operand.id] = true;
      }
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
  print_registers(function, text);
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
  InstructionPrinter printer(module, function, text);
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
      printer.print(instruction);
      text += ";\n";
    }
  }
  text += "}\n";
}

void print_instruction(const Module& module, const Function& function,
                       const Instruction& instruction, std::string& text) {
  InstructionPrinter(module, function, text).print(instruction);
}

}  // namespace lanewise::ptx
