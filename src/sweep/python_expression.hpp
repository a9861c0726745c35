// The part of Python's expressions that T1 files are written in: arithmetic, comparisons, logic,
// lists, comprehensions and a few functions. Nothing in it can reach outside the expression.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "sweep/python_value.hpp"

namespace lanewise::sweep::python {

struct Scope {
  std::map<std::string, Value> values;
  // What max(NAME) and min(NAME) look at: all of a parameter's values, and not just the present
  // one.
  const std::map<std::string, Value>* choices = nullptr;
  std::size_t steps = 0;  // of comprehensions
};

// Throws Error.
using Expression = std::function<Value(Scope&)>;

// Throws Error.
Expression parse(std::string_view text);

}  // namespace lanewise::sweep::python
