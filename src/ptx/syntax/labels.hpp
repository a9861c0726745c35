// The labels of one function. They may be used before they are defined, and a label belongs to the
// braces around it, so all are resolved at the function's end.
#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "ptx/syntax/context.hpp"

namespace lanewise::ptx {

class Labels {
 public:
  struct Label {
    std::string_view name;
    Operand::Kind kind;  // label, branch_targets or prototype
    std::uint32_t id;    // for a label, the number of instructions before it
  };

  explicit Labels(ParseContext& context) : context_(context) {}

  void open_scope();
  void close_scope() { scope_ = parents_[scope_]; }

  void define(const Label& label, std::uint32_t line);

  // Takes the current token as the use of a label, and returns a number for resolve().
  std::uint32_t take_use();
  // The same for an entry of a .branchtargets, where L<2> stands for L0 and L1.
  void take_uses(std::vector<std::uint32_t>& uses);
  const Label& resolve(std::uint32_t use) const;

 private:
  struct Use {
    std::string_view name;
    std::uint32_t scope;
    std::uint32_t line;
  };

  ParseContext& context_;
  std::uint32_t scope_ = kNone;
  std::vector<std::uint32_t> parents_;                                  // of every scope so far
  std::map<std::pair<std::uint32_t, std::string_view>, Label> labels_;  // by scope and name
  std::vector<Use> uses_;
};

}  // namespace lanewise::ptx
