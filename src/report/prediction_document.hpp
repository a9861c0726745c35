// Predictions as JSON. docs/predict.md gives the keys.
#pragma once

#include <span>

#include "findings/costly_lines.hpp"
#include "support/json.hpp"

namespace lanewise::report {

// One entry of "predictions". For an estimate, the figures that need a launch are null.
Json to_json(const model::Prediction& prediction);

// A warning if the target saw another GPU than the one that is priced, and otherwise empty.
std::string other_gpu_note(const profile::Profile& profile, const std::string& gpu);

Json prediction_document(const profile::Profile& profile,
                         std::span<const findings::PricedKernel> kernels);

}  // namespace lanewise::report
