// Something that Lanewise told the user during a run.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace lanewise::profile {

// The values are the exit statuses that they call for.
enum class Severity : std::uint8_t {
  warning,
  failure,  // a fault in a kernel, or a failed check
  error,    // bad or unsupported input
};
inline constexpr std::array<std::string_view, 3> kSeverityNames{"warning", "failure", "error"};

struct Message {
  Severity severity = Severity::warning;
  std::string text;

  bool operator==(const Message&) const = default;
};

}  // namespace lanewise::profile
