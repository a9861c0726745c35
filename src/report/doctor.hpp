// Views of the checks of the set-up.
#pragma once

#include <span>
#include <string>

#include "report/terminal.hpp"
#include "support/json.hpp"

namespace lanewise::report {

struct Check {
  std::string name;
  bool passed = false;
  std::string detail;  // what was found, or what is wrong
  std::string fix;
};

std::string checks_text(std::span<const Check> checks, const Terminal& terminal);

Json checks_document(std::span<const Check> checks);

}  // namespace lanewise::report
