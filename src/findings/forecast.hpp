// A whole profile priced on several GPUs, and what mending each finding would gain.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "findings/waste.hpp"
#include "model/device.hpp"
#include "model/prediction.hpp"

namespace lanewise::findings {

struct GpuForecast {
  model::Device device;
  // One for each of the profile's kernels; none if it was refused or not asked for.
  std::vector<std::optional<model::Prediction>> kernels;
  std::vector<std::string> refusals;  // each message once
};

struct Forecast {
  std::vector<GpuForecast> gpus;      // the first has every kernel, and explains them
  std::vector<std::size_t> compared;  // the kernels priced on the others: those that take longest
};

// There is at least one device. A kernel that a GPU cannot run costs the others nothing.
Forecast forecast(const profile::Profile& profile, const std::vector<model::Device>& devices,
                  std::size_t most_compared);

struct Gain {
  double time_us = 0;
  bool modelled = false;  // or else only the kernel's time, shared out by work
};

// The model gives a kernel's time without one kind of waste. That gain is divided among the
// kernel's lines by how much of it each has. The prediction is of the line's kernel, and explains.
Gain estimate_gain(const Assessment& assessment, const WastefulLine& line, const Waste& waste,
                   const model::Prediction& prediction);

}  // namespace lanewise::findings
