#include "ptx/print/instruction.hpp"

#include <fmt/core.h>

#include <utility>

#include "ptx/print/declarations.hpp"
#include "ptx/syntax/words.hpp"

namespace lanewise::ptx {
namespace {

using Kind = Operand::Kind;

class InstructionPrinter {
 public:
  InstructionPrinter(const Module& module, const Function& function, const WholeVectors& vectors,
                     std::string& text)
      : module_(module), function_(function), vectors_(vectors), text_(text) {}

  void print(const Instruction& instruction) {
    if (instruction.guard) {
      text_ += instruction.guard.negated ? "@!" : "@";
      print_register(instruction.guard.predicate);
      text_ += ' ';
    }
    text_ += mnemonic(instruction);
    const char* separator = " ";
    unsigned braced = instruction.word_order.braced_operands;
    for (const Operand& operand : instruction.operands) {
      const bool in_braces = (std::exchange(braced, braced >> 1) & 1) != 0;
      if (operand.kind == Kind::list && operand.elements.empty()) continue;
      text_ += std::exchange(separator, ", ");
      print_operand(operand, in_braces);
    }
  }

 private:
  void print_register(RegisterId id) {
    const WholeVectors::Member member = vectors_.find(id);
    text_ += function_.registers[member.first].name;
    if (member.length > 1) text_ += {'.', "xyzw"[member.index % 4]};
  }

  void print_elements(const Operand& operand, const char* open, const char* separator,
                      const char* close) {
    text_ += open;
    for (const Operand& element : operand.elements) {
      if (&element != operand.elements.data()) text_ += separator;
      if (operand.kind == Kind::list && element.kind == Kind::vector &&
          element.elements[0].kind == Kind::reg) {
        text_ += function_.registers[element.elements[0].id].name;
        continue;
      }
      const bool is_coordinate =
          operand.kind == Kind::tuple && &element == &operand.elements.back();
      print_operand(element, is_coordinate);
    }
    text_ += close;
  }

  void print_operand(const Operand& operand, bool in_braces) {
    in_braces = in_braces && operand.elements.empty();
    if (in_braces) text_ += '{';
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
    if (in_braces) text_ += '}';
  }

  void print_base(const Operand& operand) {
    switch (operand.kind) {
      case Kind::sink: text_ += '_'; break;
      case Kind::reg: print_register(operand.id); break;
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
      case Kind::vector: print_vector(operand); break;
      case Kind::pair: print_elements(operand, "", "|", ""); break;
      case Kind::list: print_elements(operand, "(", ", ", ")"); break;
      case Kind::tuple: print_elements(operand, "[", ", ", "]"); break;
    }
  }

  // ptxas takes %tid, but not its elements in braces, as the source of a mov.v4.
  void print_vector(const Operand& vector) {
    const Operand& first = vector.elements[0];
    const std::string_view name =
        first.kind == Kind::special ? name_of(static_cast<Special>(first.id)) : "";
    if (name.ends_with(".x") && find_special(name.substr(0, name.size() - 2)) == vector) {
      text_ += name.substr(0, name.size() - 2);
    } else {
      print_elements(vector, "{", ", ", "}");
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
  const WholeVectors& vectors_;
  std::string& text_;
};

}  // namespace

std::string label_of(const Function& function, BlockId block) {
  const std::string& label = function.blocks[block].label;
  return label.empty() ? fmt::format("$L__block{}", block) : label;
}

void print_instruction(const Module& module, const Function& function, const WholeVectors& vectors,
                       const Instruction& instruction, std::string& text) {
  InstructionPrinter(module, function, vectors, text).print(instruction);
}

}  // namespace lanewise::ptx
