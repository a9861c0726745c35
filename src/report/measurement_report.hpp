// A launch as a GPU ran it, beside its prediction. docs/schedule.md gives the keys.
#pragma once

#include <string>

#include "model/device.hpp"
#include "model/prediction.hpp"
#include "optimize/gpu/card.hpp"
#include "report/terminal.hpp"
#include "support/json.hpp"

namespace lanewise::report {

struct Measured {
  const optimize::Card& card;
  const model::Device& device;
  optimize::Reading reading;
  model::Prediction prediction;
};

std::string measurement_report(const Measured& measured, const Terminal& terminal);
Json measurement_document(const Measured& measured);

}  // namespace lanewise::report
