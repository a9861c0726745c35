// What `lanewise optimize` did to each kernel and each branch: for the terminal, and as JSON.
// docs/optimize.md gives the keys.
#pragma once

#include <span>
#include <string>

#include "optimize/optimizer.hpp"
#include "report/terminal.hpp"
#include "support/json.hpp"

namespace lanewise::report {

// Without `complete`, long alignments are cut, and branches that do not diverge are only counted.
std::string optimization_report(std::span<const optimize::KernelResult> kernels,
                                const model::Device& device, const Terminal& terminal,
                                bool complete);

// One line for a kernel that a build changed.
std::string optimization_note(const optimize::KernelResult& kernel, const model::Device& device);

Json optimization_document(std::span<const optimize::KernelResult> kernels,
                           const model::Device& device);

}  // namespace lanewise::report
