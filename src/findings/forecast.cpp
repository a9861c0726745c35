#include "findings/forecast.hpp"

#include <algorithm>
#include <numeric>
#include <span>

#include "jobs/parallel.hpp"
#include "model/predict.hpp"

namespace lanewise::findings {
namespace {

void price_on(GpuForecast& gpu, const profile::Profile& profile,
              const std::vector<std::size_t>& kernels, const model::Options& options) {
  std::vector<std::string> refusals(kernels.size());
  jobs::for_each_index(kernels.size(), 0, [&](std::size_t index) {
    const profile::KernelProfile& kernel = profile.kernels[kernels[index]];
    try {
      gpu.kernels[kernels[index]] = predict(gpu.device, profile.module_of(kernel), kernel, options);
    } catch (const InputError& error) {
      refusals[index] = error.what();
    }
  });
  for (std::string& refusal : refusals) {
    if (!refusal.empty() && std::ranges::count(gpu.refusals, refusal) == 0)
      gpu.refusals.push_back(std::move(refusal));
  }
}

std::optional<double> time_without(WasteKind kind, const model::WhatIf& what_if) {
  switch (kind) {
    case WasteKind::divergence: return what_if.no_divergence_us;
    case WasteKind::uncoalesced: return what_if.coalesced_us;
    case WasteKind::bank_conflict: return what_if.no_bank_conflicts_us;
    default: return std::nullopt;
  }
}

}  // namespace

Forecast forecast(const profile::Profile& profile, const std::vector<model::Device>& devices,
                  std::size_t most_compared) {
  Forecast result;
  for (const model::Device& device : devices) {
    result.gpus.push_back({device});
    result.gpus.back().kernels.resize(profile.kernels.size());
  }
  std::vector<std::size_t>& kernels = result.compared;
  kernels.resize(profile.kernels.size());
  std::iota(kernels.begin(), kernels.end(), 0);
  GpuForecast& first = result.gpus.at(0);
  price_on(first, profile, kernels, {.explain = true});

  std::ranges::stable_sort(kernels, std::greater(), [&](std::size_t kernel) {
    return first.kernels[kernel] ? first.kernels[kernel]->time_us : 0;
  });
  kernels.resize(std::min(kernels.size(), most_compared));
  for (GpuForecast& gpu : std::span(result.gpus).subspan(1)) price_on(gpu, profile, kernels, {});
  return result;
}

Gain estimate_gain(const Assessment& assessment, const WastefulLine& line, const Waste& waste,
                   const model::Prediction& prediction) {
  const std::optional<double> without = time_without(waste.kind, prediction.what_if.value());
  if (!without) {
    return {prediction.time_us * waste.work / work_of(assessment.kernels[line.kernel].metrics)};
  }
  double alike = 0;
  for (const WastefulLine& other : assessment.lines) {
    if (other.kernel != line.kernel) continue;
    for (const Waste& each : other.wastes) alike += each.kind == waste.kind ? each.work : 0;
  }
  return {(prediction.time_us - *without) * waste.work / alike, true};
}

}  // namespace lanewise::findings
