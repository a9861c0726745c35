// Predictions as JSON. docs/predict.md gives the keys.
#pragma once

#include <span>

#include "findings/costly_lines.hpp"
#include "support/json.hpp"

namespace lanewise::report {

// One entry of "predictions". For an estimate, the figures that need a launch are null.
Json to_json(const model::Prediction& prediction);

Json prediction_document(const profile::Profile& profile,
                         std::span<const findings::PricedKernel> kernels);

}  // namespace lanewise::report
