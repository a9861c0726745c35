// The static analysis for programs: Lanewise's own JSON, and SARIF 2.1.0.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "findings/static_findings.hpp"
#include "support/json.hpp"

namespace lanewise::report {

// `errors` are the messages about kernels that could not be analysed.
Json analysis_document(std::span<const findings::KernelAnalysis> kernels,
                       std::span<const std::string> errors, bool with_values);

// A finding that several kernels share, as the instances of a template do, is one result.
Json sarif_document(std::span<const findings::KernelAnalysis> kernels,
                    std::span<const std::string> errors, bool with_asides,
                    std::string_view version);

}  // namespace lanewise::report
