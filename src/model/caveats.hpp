// What a user should know before trusting a prediction.
#pragma once

#include "model/demand.hpp"

namespace lanewise::model {

// Adds to the prediction's notes, and sets its sampled share.
void add_caveats(const Subject& subject, Prediction& prediction);

}  // namespace lanewise::model
