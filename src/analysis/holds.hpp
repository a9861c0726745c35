// Whether a function, or any function of a module, has an instruction of some kind.
#pragma once

#include <algorithm>

#include "ptx/module.hpp"

namespace lanewise::analysis {

template <class Predicate>
bool holds(const ptx::Function& function, const Predicate& is_wanted) {
  return std::ranges::any_of(instructions_of(function), is_wanted);
}

template <class Predicate>
bool holds(const ptx::Module& module, const Predicate& is_wanted) {
  return std::ranges::any_of(
      module.functions, [&](const ptx::Function& function) { return holds(function, is_wanted); });
}

}  // namespace lanewise::analysis
