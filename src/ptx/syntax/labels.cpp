#include "ptx/syntax/labels.hpp"

namespace lanewise::ptx {

void Labels::open_scope() {
  parents_.push_back(scope_);
  scope_ = static_cast<std::uint32_t>(parents_.size() - 1);
}

void Labels::define(const Label& label, std::uint32_t line) {
  if (!labels_.try_emplace({scope_, label.name}, label).second) {
    context_.fail_redeclared(label.name, line);
  }
}

std::uint32_t Labels::take_use() {
  const std::uint32_t line = context_.lexer.line();
  uses_.push_back({context_.lexer.expect(Token::Kind::name, "a label"), scope_, line});
  return static_cast<std::uint32_t>(uses_.size() - 1);
}

const Labels::Label& Labels::resolve(std::uint32_t use) const {
  const auto& [name, innermost, line] = uses_[use];
  for (std::uint32_t scope = innermost; scope != kNone; scope = parents_[scope]) {
    const auto found = labels_.find({scope, name});
    if (found != labels_.end()) return found->second;
  }
  context_.lexer.fail_at(line, "there is no label " + quote(name),
                         "define it in this function, within the braces that enclose this line");
}

}  // namespace lanewise::ptx
