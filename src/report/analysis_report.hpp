// Views of the static analysis: text in the form of a compiler's diagnostics, Lanewise's own JSON,
// SARIF 2.1.0 and control-flow graphs.
#pragma once

#include <span>
#include <string>

#include "findings/static_findings.hpp"
#include "profile/profile.hpp"
#include "report/terminal.hpp"
#include "support/json.hpp"

namespace lanewise::report {

struct AnalysisView {
  bool all = false;     // every finding, asides too, and a table of every branch and access
  bool values = false;  // the PTX, with what is known of each result
};

// `subject` has the source lines.
std::string analysis_report(const profile::Profile& subject,
                            std::span<const findings::KernelAnalysis> kernels,
                            const AnalysisView& view, const Terminal& terminal);

// `errors` are the messages about kernels that could not be analysed.
Json analysis_document(std::span<const findings::KernelAnalysis> kernels,
                       std::span<const std::string> errors, bool with_values);

// A finding that several kernels share, as the instances of a template do, is one result.
Json sarif_document(std::span<const findings::KernelAnalysis> kernels,
                    std::span<const std::string> errors, bool with_asides,
                    std::string_view version);

// In Graphviz's language, with a box for each kernel and each function that it calls. A block is
// coloured by the verdict on its branch.
std::string analysis_dot(std::span<const findings::KernelAnalysis> kernels);

}  // namespace lanewise::report
