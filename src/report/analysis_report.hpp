// The static analysis as text, in the form of a compiler's diagnostics.
#pragma once

#include <span>
#include <string>

#include "findings/static_findings.hpp"
#include "profile/profile.hpp"
#include "report/terminal.hpp"

namespace lanewise::report {

struct AnalysisView {
  bool all = false;     // every finding, asides too, and a table of every branch and access
  bool values = false;  // the PTX, with what is known of each result
};

// `subject` has the source lines.
std::string analysis_report(const profile::Profile& subject,
                            std::span<const findings::KernelAnalysis> kernels,
                            const AnalysisView& view, const Terminal& terminal);

}  // namespace lanewise::report
