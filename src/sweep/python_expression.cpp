#include "sweep/python_expression.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <utility>

#include "support/text.hpp"
#include "support/typos.hpp"

namespace lanewise::sweep::python {
namespace {

constexpr int kMaxDepth = 100;

// From the loosest binding to the tightest. A spelling stands before those that it starts with.
constexpr std::array<std::string_view, 6> kArithmetic{"|", "^", "&", "<< >>", "+ -", "* // / %"};
constexpr std::string_view kComparisons = "== != <= >= < > in";

Expression constant(Value value) {
  return [value = std::move(value)](Scope&) { return value; };
}

Value::List evaluate_all(const std::vector<Expression>& expressions, Scope& scope) {
  Value::List values;
  values.reserve(expressions.size());
  for (const Expression& expression : expressions) values.push_back(expression(scope));
  return values;
}

// An operand, with the operator before it.
struct Step {
  std::string_view op;
  Expression operand;
  bool negated = false;
};

class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) {}

  Expression whole_text() {
    Expression result = sequence("", false);
    if (!trim(rest_).empty()) throw unexpected();
    return result;
  }

 private:
  Error unexpected() const {
    if (trim(rest_).empty()) return Error("the expression ends too soon");
    const auto odd = find_odd_character(trim(rest_));
    if (odd && odd->column == 1) return Error("unexpected " + odd->name);
    return Error(fmt::format("unexpected '{}'", trim(rest_).substr(0, 20)));
  }

  bool accept(std::string_view token) {
    rest_ = trim(rest_);
    if (!rest_.starts_with(token)) return false;
    const std::string_view after = rest_.substr(token.size());
    if (is_word_character(token.back()) && !after.empty() && is_word_character(after.front()))
      return false;
    rest_ = after;
    return true;
  }

  std::optional<std::string_view> accept_one_of(std::string_view tokens) {
    for (const std::string_view token : split(tokens, ' ')) {
      if (accept(token)) return token;
    }
    return std::nullopt;
  }

  void expect(std::string_view token) {
    if (!accept(token)) throw unexpected();
  }

  std::string word() {
    rest_ = trim(rest_);
    std::string result(rest_.begin(), std::ranges::find_if_not(rest_, is_word_character));
    if (result.empty()) throw unexpected();
    rest_.remove_prefix(result.size());
    return result;
  }

  // Every recursion passes through here, so that neither parsing nor evaluating runs out of stack.
  Expression nested(Expression (Parser::*part)()) {
    if (++depth_ > kMaxDepth) throw Error(fmt::format("nesting over {} deep", kMaxDepth));
    Expression result = (this->*part)();
    --depth_;
    return result;
  }

  Expression conditional() {
    Expression yes = disjunction();
    if (!accept("if")) return yes;
    Expression condition = disjunction();
    expect("else");
    return [yes = std::move(yes), condition = std::move(condition),
            no = nested(&Parser::conditional)](Scope& scope) {
      return condition(scope).is_true() ? yes(scope) : no(scope);
    };
  }

  Expression disjunction() { return logic("or", &Parser::conjunction); }
  Expression conjunction() { return logic("and", &Parser::negation); }

  Expression logic(std::string_view op, Expression (Parser::*part)()) {
    std::vector<Expression> operands;
    do operands.push_back((this->*part)());
    while (accept(op));
    if (operands.size() == 1) return std::move(operands.front());
    return [operands = std::move(operands), settling = op == "or"](Scope& scope) {
      Value value;
      for (const Expression& operand : operands) {
        value = operand(scope);
        if (value.is_true() == settling) break;
      }
      return value;
    };
  }

  Expression negation() {
    if (!accept("not")) return comparison();
    return [operand = nested(&Parser::negation)](Scope& scope) {
      return truth(!operand(scope).is_true());
    };
  }

  // a < b < c is a < b and b < c.
  Expression comparison() {
    Expression first = arithmetic(0);
    std::vector<Step> steps;
    while (true) {
      const bool negated = accept("not");
      const std::optional<std::string_view> op = accept_one_of(negated ? "in" : kComparisons);
      if (negated && !op) throw unexpected();
      if (!op) break;
      steps.push_back({*op, arithmetic(0), negated});
    }
    if (steps.empty()) return first;
    return [first = std::move(first), steps = std::move(steps)](Scope& scope) {
      Value left = first(scope);
      for (const Step& step : steps) {
        Value right = step.operand(scope);
        if (python::apply(step.op, left, right).is_true() == step.negated) return truth(false);
        left = std::move(right);
      }
      return truth(true);
    };
  }

  static Expression folded(Expression first, std::vector<Step> steps) {
    if (steps.empty()) return first;
    return [first = std::move(first), steps = std::move(steps)](Scope& scope) {
      Value value = first(scope);
      for (const Step& step : steps) value = python::apply(step.op, value, step.operand(scope));
      return value;
    };
  }

  Expression arithmetic(std::size_t level) {
    if (level == kArithmetic.size()) return unary();
    Expression first = arithmetic(level + 1);
    std::vector<Step> steps;
    while (const auto op = accept_one_of(kArithmetic.at(level))) {
      steps.push_back({*op, arithmetic(level + 1)});
    }
    return folded(std::move(first), std::move(steps));
  }

  Expression unary() {
    if (const auto sign = accept_one_of("+ -")) {
      return folded(constant({}), {{*sign, nested(&Parser::unary)}});
    }
    Expression first = atom();
    std::vector<Step> steps;
    while (accept("[")) {
      steps.push_back({"[", nested(&Parser::conditional)});
      expect("]");
    }
    if (accept("**")) steps.push_back({"**", nested(&Parser::unary)});
    return folded(std::move(first), std::move(steps));
  }

  Expression atom() {
    if (accept("(")) return sequence(")", false);
    if (accept("[")) return sequence("]", true);
    if (const auto quote = accept_one_of("' \"")) {
      const std::string_view text =
          rest_.substr(0, rest_.find_first_of(std::string(*quote) + '\\'));
      rest_.remove_prefix(text.size());
      expect(*quote);
      return constant({std::string(text)});
    }
    if (rest_.find_first_of("0123456789.") == 0) return constant(number());
    if (accept_one_of("True true")) return constant(truth(true));
    if (accept_one_of("False false")) return constant(truth(false));
    std::string name = word();
    if ((name == "math" || name == "np" || name == "numpy") && accept(".")) name = word();
    if (accept("(")) return invocation(name);
    return [name](Scope& scope) {
      const auto found = scope.values.find(name);
      if (found == scope.values.end()) throw Error(fmt::format("unknown name '{}'", name));
      return found->second;
    };
  }

  Value number() {
    const bool hex = rest_.starts_with("0x");
    std::int64_t whole = 0;
    double real = 0;
    const auto as_whole =
        std::from_chars(rest_.begin() + (hex ? 2 : 0), rest_.end(), whole, hex ? 16 : 10);
    const auto as_real = std::from_chars(rest_.begin(), rest_.end(), real);
    const bool is_real = !hex && as_real.ptr > as_whole.ptr;
    const std::from_chars_result& read = is_real ? as_real : as_whole;
    if (read.ec != std::errc()) throw Error("a number is malformed or too large");
    rest_.remove_prefix(read.ptr - rest_.begin());
    return is_real ? Value{real} : Value{whole};
  }

  Expression invocation(const std::string& function) {
    const std::string only(trim(rest_.substr(0, rest_.find(')'))));
    const bool is_extreme = function == "min" || function == "max";
    return
        [function, only = is_extreme ? only : "", arguments = items(")").elements](Scope& scope) {
          if (scope.choices != nullptr && scope.choices->contains(only)) {
            return call(function, {scope.choices->at(only)});
          }
          return call(function, evaluate_all(arguments, scope));
        };
  }

  struct Items {
    std::vector<Expression> elements;
    bool has_comma = false;
    bool is_comprehension = false;  // which is then the one element
  };

  // Up to the closing bracket, or without one to the end.
  Items items(std::string_view close) {
    const auto closes = [&] { return close.empty() ? trim(rest_).empty() : accept(close); };
    Items found;
    while (!closes()) {
      found.elements.push_back(nested(&Parser::conditional));
      if (accept(",")) {
        found.has_comma = true;
        continue;
      }
      found.is_comprehension = !found.has_comma && accept("for");
      if (found.is_comprehension) found.elements[0] = comprehension(std::move(found.elements[0]));
      if (!closes()) throw unexpected();
      break;
    }
    return found;
  }

  Expression sequence(std::string_view close, bool is_list) {
    Items found = items(close);
    if (found.elements.empty() && close.empty()) throw unexpected();
    if (found.elements.size() == 1 && !found.has_comma && (!is_list || found.is_comprehension)) {
      return std::move(found.elements.front());
    }
    return
        [all = std::move(found.elements)](Scope& scope) { return Value{evaluate_all(all, scope)}; };
  }

  Expression comprehension(Expression element) {
    std::string name = word();
    expect("in");
    Expression source = nested(&Parser::disjunction);
    Expression filter = accept("if") ? nested(&Parser::disjunction) : constant(truth(true));
    return [name = std::move(name), element = std::move(element), source = std::move(source),
            filter = std::move(filter)](Scope& scope) {
      const Value all = source(scope);
      auto hidden = scope.values.extract(name);
      Value::List results;
      for (const Value& item : all.list()) {
        scope.values[name] = item;
        if (filter(scope).is_true()) results.push_back(element(scope));
        const bool nests =
            !results.empty() && std::holds_alternative<Value::List>(results.back().held);
        scope.steps += 1 + (nests ? results.back().list().size() : 0);
        if (scope.steps > kMaxListLength) throw Error("a comprehension takes too many steps");
      }
      scope.values.erase(name);
      scope.values.insert(std::move(hidden));
      return Value{std::move(results)};
    };
  }

  std::string_view rest_;
  int depth_ = 0;
};

}  // namespace

Expression parse(std::string_view text) { return Parser(text).whole_text(); }

}  // namespace lanewise::sweep::python
