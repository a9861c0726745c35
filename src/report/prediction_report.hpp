// Predictions for the terminal: a table of the kernels, then what bounds the slowest.
#pragma once

#include <span>
#include <string>

#include "findings/costly_lines.hpp"
#include "report/terminal.hpp"

namespace lanewise::report {

// "840 ns", "12.3 us", "1.20 s".
std::string duration_text(double microseconds);
std::string energy_text(double microjoules);

// `kernels` may be for several GPUs. The `explained` slowest kernels of each get their details.
std::string prediction_report(const profile::Profile& profile,
                              std::span<const findings::PricedKernel> kernels,
                              const Terminal& terminal, std::size_t explained);

}  // namespace lanewise::report
