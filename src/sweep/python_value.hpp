// The values of Python that T1 files compute with, and Python's operators and functions on them.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace lanewise::sweep::python {

// A mistake in an expression. Its reader knows the place, and turns this into an InputError.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

inline constexpr std::size_t kMaxListLength = 100'000;

// True and False are 1 and 0, tuples and ranges are lists, and whole numbers have 64 bits.
struct Value {
  using List = std::vector<Value>;
  std::variant<std::int64_t, double, std::string, List> held;

  bool is_true() const;
  double real() const;
  std::int64_t whole() const;  // 4.0 will do
  const List& list() const;

  // As the value of a macro: a string has no quotes.
  std::string text() const;
};

inline Value truth(bool value) { return {std::int64_t{value}}; }

// `op` is one of + - * / // % ** << >> & | ^ == != < <= > >= in, or [ for a subscript.
Value apply(std::string_view op, const Value& left, const Value& right);

// One of Python's built-in functions, or of those of `math` or NumPy.
Value call(std::string_view function, const Value::List& arguments);

}  // namespace lanewise::sweep::python
