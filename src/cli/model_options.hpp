// The options that steer the model, for every command that predicts.
#pragma once

#include <string>
#include <vector>

#include "cli/subcommand.hpp"
#include "model/predict.hpp"

namespace lanewise::cli {

struct ModelOptions {
  std::string method = "full";
  std::string clock;
  bool warm_cache = false;
};

// The GPUs and device files of a list with commas.
std::vector<model::Device> devices_of(const std::string& list);

void add_model_options(Subcommand& command, ModelOptions& options);

// Throws InputError for a clock that the device cannot have.
model::Options options_for(const ModelOptions& options, const model::Device& device);

}  // namespace lanewise::cli
