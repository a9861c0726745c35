#include "ptx/syntax/labels.hpp"

#include "ptx/syntax/constant.hpp"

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

void Labels::take_uses(std::vector<std::uint32_t>& uses) {
  const std::uint32_t first = take_use();
  if (!context_.lexer.accept('<')) return uses.push_back(first);
  const Use stem = uses_[first];
  const std::uint32_t count = parse_count(context_.lexer, "a number of labels");
  if (count == 0) context_.lexer.fail("this names no labels", "write 1 or more");
  context_.lexer.expect('>', "after the number of labels");
  for (const std::string_view name : context_.numbered_names(stem.name, count)) {
    uses.push_back(static_cast<std::uint32_t>(uses_.size()));
    uses_.push_back({name, stem.scope, stem.line});
  }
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
