#include "report/doctor.hpp"

#include <fmt/core.h>

#include <utility>

#include "report/document.hpp"
#include "support/text.hpp"

namespace lanewise::report {

std::string checks_text(std::span<const Check> checks, const Terminal& terminal) {
  std::string text;
  for (const Check& check : checks) {
    const std::string verdict = check.passed ? terminal.paint(Style::green, "ok    ")
                                             : terminal.paint(Style::red, "FAILED");
    const std::string indent(18, ' ');
    std::string prefix = fmt::format("{}  {:<8}  ", verdict, check.name);
    for (const std::string_view line : split(check.detail, '\n')) {
      text += fmt::format("{}{}\n", std::exchange(prefix, indent), line);
    }
    if (!check.fix.empty()) text += terminal.wrap(indent + "fix: ", check.fix);
  }
  return text;
}

Json checks_document(std::span<const Check> checks) {
  const auto entry = [](const Check& check) {
    return Json::object({{"name", check.name},
                         {"passed", check.passed},
                         {"detail", check.detail},
                         {"fix", check.passed ? Json() : Json(check.fix)}});
  };
  return new_document({{"checks", array_of(checks, entry)}});
}

}  // namespace lanewise::report
