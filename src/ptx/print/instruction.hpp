// Prints one instruction.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "ptx/module.hpp"

namespace lanewise::ptx {

// A vector that is a parameter or an argument cannot be written in braces. It is declared as one
// register, under the name of its first element, and its elements are printed as name.x and so on.
class WholeVectors {
 public:
  void add_those_in(const std::vector<Operand>& operands) {
    for (const Operand& vector : operands) {
      if (vector.kind != Operand::Kind::vector || vector.elements[0].kind != Operand::Kind::reg)
        continue;
      for (std::size_t at = 0; at < vector.elements.size(); ++at) {
        members_[vector.elements[at].id] = {vector.elements[0].id, at, vector.elements.size()};
      }
    }
  }

  void add_those_passed_by(const Instruction& instruction) {
    for (const Operand& operand : instruction.operands) {
      if (operand.kind == Operand::Kind::list) add_those_in(operand.elements);
    }
  }

  struct Member {
    RegisterId first;
    std::size_t index;
    std::size_t length;
  };

  // A register that is in none is its own vector of one.
  Member find(RegisterId id) const {
    const auto found = members_.find(id);
    return found == members_.end() ? Member{id, 0, 1} : found->second;
  }

 private:
  std::map<RegisterId, Member> members_;
};

// The block's label, or one made from its number if it has none.
std::string label_of(const Function& function, BlockId block);

// Appends it to `text`, with its guard and without the semicolon.
void print_instruction(const Module& module, const Function& function, const WholeVectors& vectors,
                       const Instruction& instruction, std::string& text);

}  // namespace lanewise::ptx
