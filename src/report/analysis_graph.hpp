// Control-flow graphs, coloured by the verdict on each block's branch.
#pragma once

#include <span>
#include <string>

#include "findings/static_findings.hpp"

namespace lanewise::report {

// In Graphviz's language, with a box for each kernel and each function that it calls.
std::string analysis_dot(std::span<const findings::KernelAnalysis> kernels);

}  // namespace lanewise::report
