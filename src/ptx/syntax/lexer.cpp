#include "ptx/syntax/lexer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "support/error.hpp"
#include "support/typos.hpp"

namespace lanewise::ptx {
namespace {

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }

constexpr auto kWordCharacters = [] {
  std::array<bool, 256> table{};
  for (int c = 0; c < 128; ++c) {
    table[c] = is_digit(static_cast<char>(c)) || ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_' ||
               c == '$';
  }
  return table;
}();

bool in_word(char c) { return kWordCharacters[static_cast<unsigned char>(c)]; }

}  // namespace

Lexer::Lexer(std::string_view text, std::string_view file)
    : next_(text.data()), end_(text.data() + text.size()), file_(file) {
  advance();
}

void Lexer::advance() {
  skip_space();
  const char* start = next_;
  token_.symbol = 0;
  if (next_ == end_) {  // an error at the end stands on the line of the last token
    token_.kind = Token::Kind::end;
    token_.text = {};
    return;
  }
  token_.line = line_;
  const char first = *next_;
  if (is_digit(first) || (first == '.' && is_digit(ahead(1)))) {
    token_.kind = Token::Kind::number;
    skip_number();
  } else if (in_word(first) || (first == '%' && in_word(ahead(1)))) {
    token_.kind = Token::Kind::name;
    skip_word();
  } else if (first == '.' && in_word(ahead(1))) {
    token_.kind = Token::Kind::directive;
    skip_qualified_word();
  } else if (first == '"') {
    token_.kind = Token::Kind::string;
    skip_string();
  } else {
    scan_punctuation();
  }
  token_.text = {start, next_};
}

Token Lexer::peek() const {
  Lexer scout = *this;
  scout.advance();
  return scout.token_;
}

std::string_view Lexer::take_mnemonic() {
  const char* start = next_ - token_.text.size();
  while (ahead() == '.' && in_word(ahead(1))) skip_qualified_word();
  token_.text = {start, next_};
  return take();
}

void Lexer::skip_braces() {
  if (!at('{')) fail_expecting("'{'");
  while (next_ != end_ && *next_ != '}') {
    if (*next_ == '/' && skip_comment()) continue;
    if (*next_++ == '\n') ++line_;
  }
  advance();
  expect('}', "to close this block");
}

void Lexer::skip_space() {
  do {
    const char* next = next_;
    for (; next != end_ && (*next == ' ' || (*next >= '\t' && *next <= '\r')); ++next) {
      if (*next == '\n') ++line_;
    }
    next_ = next;
  } while (next_ != end_ && (*next_ == '/' || *next_ == '#' || *next_ == '@') && skip_comment());
}

// The line markers that a C preprocessor leaves count as comments, as do the lines of debugging
// data that old compilers wrote.
bool Lexer::skip_comment() {
  const std::string_view rest(next_, end_);
  if (rest.starts_with("//") || rest.starts_with("#line") || rest.starts_with("@@DWARF") ||
      (rest.starts_with("# ") && is_digit(ahead(2)))) {
    next_ += std::min(rest.find('\n'), rest.size());
    return true;
  }
  if (!rest.starts_with("/*")) return false;
  const std::size_t close = rest.find("*/", 2);
  if (close == std::string_view::npos)
    fail_at(line_, "this comment never ends", "close it with */");
  line_ += std::count(next_, next_ + close, '\n');
  next_ += close + 2;
  return true;
}

void Lexer::skip_word() {
  const char* next = next_ + 1;
  while (next != end_ && in_word(*next)) ++next;
  next_ = next;
}

void Lexer::skip_qualified_word() {
  skip_word();
  while (ahead() == ':' && ahead(1) == ':' && in_word(ahead(2))) {
    next_ += 2;
    skip_word();
  }
}

void Lexer::skip_number() {
  const bool decimal =
      *next_ != '0' || is_digit(ahead(1)) || !in_word(ahead(1)) || (ahead(1) | 32) == 'e';
  skip_word();
  if (!decimal) return;
  if (ahead() == '.') skip_word();
  if ((next_[-1] | 32) == 'e' && (ahead() == '+' || ahead() == '-')) skip_word();
}

void Lexer::skip_string() {
  for (++next_; ahead() != '"'; ++next_) {
    // A backslash may end a Windows path, so it hides a quote only if another follows on the line.
    if (ahead() == '\\' && ahead(1) == '\\') {
      ++next_;
    } else if (ahead() == '\\' && ahead(1) == '"') {
      const std::string_view rest(next_ + 2, end_);
      const std::size_t stop = rest.find_first_of("\"\n");
      if (stop != std::string_view::npos && rest[stop] == '"') ++next_;
    } else if (next_ == end_ || *next_ == '\n') {
      fail("this string never ends", "close it with \" on the same line");
    }
  }
  ++next_;
}

void Lexer::scan_punctuation() {
  token_.kind = Token::Kind::punctuation;
  const char first = *next_++;
  switch (first) {
    case '<':
    case '>':
    case '=':
    case '!':
    case '&':
    case '|':
      if ((ahead() == first && first != '!') || (ahead() == '=' && first != '&' && first != '|')) {
        ++next_;
        return;
      }
      break;
    case '#':
      fail("PTX cannot hold preprocessor directives", "run the file through `cpp -P` first");
    default:
      if (first > ' ' && first < 127) break;
      if (const auto odd = find_odd_character(std::string_view(next_ - 1, end_).substr(0, 4));
          odd && odd->column == 1) {
        fail(odd->name + " cannot stand in PTX", odd->fix);
      }
      fail(fmt::format("the byte 0x{:02X} cannot stand in PTX", static_cast<unsigned char>(first)),
           "PTX is ASCII text: remove it, or check that this is a file from `nvcc -ptx`");
  }
  token_.symbol = first;
}

void Lexer::fail(std::string cause, std::string fix) const {
  fail_at(token_.line, std::move(cause), std::move(fix));
}

void Lexer::fail_at(std::uint32_t line, std::string cause, std::string fix) const {
  throw InputError({std::string(file_), line}, std::move(cause), std::move(fix));
}

void Lexer::fail_expecting(std::string_view what) const {
  if (at(Token::Kind::end)) {
    fail(fmt::format("expected {}, but the text ends", what),
         "the file looks truncated: generate or copy it again");
  }
  fail(fmt::format("expected {}, but found {}", what, quote(token_.text)),
       "correct the syntax here or just before, or generate the PTX again");
}

std::string quote(std::string_view text) {
  constexpr std::size_t kLongest = 200;
  return fmt::format("'{}{}'", text.substr(0, kLongest), text.size() > kLongest ? "..." : "");
}

std::string string_value(std::string_view token) {
  const std::string_view text = token.substr(1, token.size() - 2);
  const auto is_octal = [](char c) { return c >= '0' && c <= '7'; };
  std::string value;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const std::string_view escape = text[at] == '\\' ? text.substr(at + 1, 3) : "";
    if (escape.size() == 3 && std::ranges::all_of(escape, is_octal)) {
      value +=
          static_cast<char>((escape[0] - '0') << 6 | (escape[1] - '0') << 3 | (escape[2] - '0'));
      at += 3;
    } else {
      if (escape.starts_with('\\') || escape.starts_with('"')) ++at;
      value += text[at];
    }
  }
  return value;
}

std::string string_token(std::string_view value) {
  std::string token = "\"";
  for (const char c : value) {
    if (c == '\\') {
      token += "\\\\";
    } else if (c < ' ' || c > '~' || c == '"') {
      token += fmt::format("\\{:03o}", static_cast<unsigned char>(c));
    } else {
      token += c;
    }
  }
  return token + '"';
}

}  // namespace lanewise::ptx
