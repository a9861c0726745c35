#include "ptx/syntax/context.hpp"

#include "ptx/limits.hpp"

namespace lanewise::ptx {

std::optional<Operand> ParseContext::accept_symbol() {
  std::optional<Operand> symbol = scopes.find(lexer.token().text, function);
  if (!symbol) return symbol;
  if (symbol->kind == Operand::Kind::module_variable || symbol->kind == Operand::Kind::function) {
    module_symbols_used.push_back(*symbol);
  }
  lexer.advance();
  return symbol;
}

Operand ParseContext::take_symbol() {
  if (!lexer.at(Token::Kind::name)) lexer.fail_expecting("a name");
  std::optional<Operand> symbol = accept_symbol();
  if (!symbol) fail_undeclared(lexer.token().text, lexer.line());
  return std::move(*symbol);
}

void ParseContext::count_expansion(std::uint64_t bytes) {
  expanded_bytes += bytes;
  if (expanded_bytes <= kMaxExpandedBytes) return;
  lexer.fail("too many variables, labels or callees are given as name<N> or by a table",
             "declare an array, or describe the callees with .callprototype");
}

std::vector<std::string_view> ParseContext::numbered_names(std::string_view stem,
                                                           std::uint32_t count) {
  count_expansion(count * (stem.size() + std::to_string(count).size()));
  std::vector<std::string_view> names;
  names.reserve(count);
  for (std::uint32_t number = 0; number < count; ++number) {
    names.emplace_back(made_up_names.emplace_back(std::string(stem) + std::to_string(number)));
  }
  return names;
}

void ParseContext::fail_undeclared(std::string_view name, std::uint32_t line) const {
  lexer.fail_at(line, quote(name) + " is not declared",
                name.starts_with('%')
                    ? "declare it with .reg; %r<4> declares %r0 to %r3"
                    : "correct the name, or declare it before this line in an enclosing scope");
}

void ParseContext::fail_redeclared(std::string_view name, std::uint32_t line) const {
  lexer.fail_at(line, quote(name) + " is defined twice in one scope",
                "rename or remove one of them");
}

std::vector<std::string> parse_pragma(Lexer& lexer) {
  std::vector<std::string> pragmas;
  do {
    pragmas.push_back(string_value(lexer.expect(Token::Kind::string, "a pragma in quotes")));
  } while (lexer.accept(','));
  lexer.expect(';', "after the pragma");
  return pragmas;
}

}  // namespace lanewise::ptx
