// Cuts PTX text into tokens, one at a time, and reports errors at the current line.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace lanewise::ptx {

struct Token {
  enum class Kind : std::uint8_t {
    end,
    name,       // %r1, $L__BB0_1, add, _
    directive,  // a word with a dot before it: .reg, .f32, .x
    number,
    string,      // with its quotes
    punctuation  // one character, or one of << >> <= >= == != && ||
  };

  Kind kind = Kind::end;
  char symbol = 0;  // of one-character punctuation
  std::uint32_t line = 1;
  std::string_view text;
};

class Lexer {
 public:
  // Both must outlive the lexer, and the text its tokens too.
  Lexer(std::string_view text, std::string_view file);

  const Token& token() const { return token_; }
  std::uint32_t line() const { return token_.line; }
  bool at(Token::Kind kind) const { return token_.kind == kind; }
  bool at(char symbol) const { return token_.symbol == symbol; }
  bool at(std::string_view text) const { return token_.text == text; }

  void advance();

  // The current token's text, after which it advances.
  std::string_view take() {
    const std::string_view text = token_.text;
    advance();
    return text;
  }

  template <typename Wanted>
  bool accept(Wanted wanted) {
    if (!at(wanted)) return false;
    advance();
    return true;
  }

  // `purpose` ends the sentence "expected ';' ...", and `what` the sentence "expected ...".
  void expect(char symbol, std::string_view purpose) {
    if (!accept(symbol)) fail_expecting(std::string{'\'', symbol, '\'', ' '}.append(purpose));
  }
  std::string_view expect(Token::Kind kind, std::string_view what) {
    if (!at(kind)) fail_expecting(what);
    return take();
  }

  // The token after the current one.
  Token peek() const;

  // Extends the current name over the words that are joined to it by dots, and takes it.
  std::string_view take_mnemonic();

  // From a '{', advances past the next '}' without making tokens of what lies between.
  void skip_braces();

  [[noreturn]] void fail(std::string cause, std::string fix) const;
  [[noreturn]] void fail_at(std::uint32_t line, std::string cause, std::string fix) const;
  [[noreturn]] void fail_expecting(std::string_view what) const;

 private:
  char ahead(std::size_t distance = 0) const {
    return distance < static_cast<std::size_t>(end_ - next_) ? next_[distance] : '\0';
  }
  void skip_space();
  bool skip_comment();
  void skip_word();
  void skip_qualified_word();
  void skip_number();
  void skip_string();
  void scan_punctuation();

  const char* next_;
  const char* end_;
  std::uint32_t line_ = 1;
  std::string_view file_;
  Token token_;
};

// Text from the input as a message shows it: in quotes, and cut short if it is long.
std::string quote(std::string_view text);

// The characters that a string token stands for, and the reverse.
std::string string_value(std::string_view token);
std::string string_token(std::string_view value);

}  // namespace lanewise::ptx
