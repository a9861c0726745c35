// The arithmetic of launch files: C's operators on whole and real numbers, over named values.
// a < b < c is a range, as in Python; other forms that the two group differently are errors.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <variant>

#include "support/error.hpp"

namespace lanewise::target {

// Wide enough for every value of i64 and of u64.
__extension__ using Whole = __int128;
using Number = std::variant<Whole, double>;

// C's + - * / % & | ^ << or >> on numbers of up to 64 bits. The caller has checked a divisor and a
// shift, and checks the result's range.
Whole apply_whole(std::string_view op, Whole a, Whole b);

double to_double(const Number& number);
std::string to_string(const Number& number);

// A number or an expression, and where it was written.
struct Formula {
  Location where;
  std::string key;  // "grid", "arguments.x.count"
  std::string text;
  std::optional<Number> literal;  // if it was written as a number

  // "file:line: error: key: cause".
  InputError error(const std::string& cause, const std::string& fix = {}) const;
};

// Text that is meant as an expression, and that C would not read as it seems to read. Unlike other
// text that is no expression, it must not reach the compiler.
class MisleadingExpression : public InputError {
 public:
  explicit MisleadingExpression(const InputError& error) : InputError(error) {}
};

using Names = std::map<std::string, Formula>;

// The runs of letters, digits and underscores, among which are the names that a text uses.
std::set<std::string> words_in(std::string_view text);

// Throws InputError for bad syntax, an unknown or circular name, overflow, and division by zero.
Number evaluate(const Formula& formula, const Names& names);

// The same, for a whole number from `least` to `most`.
std::uint64_t evaluate_count(const Formula& formula, const Names& names, std::uint64_t least,
                             std::uint64_t most);

}  // namespace lanewise::target
