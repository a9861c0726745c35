#include "report/prediction_report.hpp"

#include <fmt/core.h>

#include <cmath>
#include <filesystem>

#include "profile/profile_json.hpp"
#include "report/document.hpp"

namespace lanewise::report {
namespace {

std::uint64_t whole(double count) { return static_cast<std::uint64_t>(std::round(count)); }

}  // namespace

Json to_json(const model::Prediction& prediction) {
  const auto if_launched = [&](Json value) {
    return prediction.launches != 0 ? std::move(value) : Json();
  };
  Json utilization = Json::object();
  for (std::size_t k = 0; k < model::kResources; ++k)
    utilization[name_of(static_cast<model::Bound>(k))] = prediction.utilization[k];

  Json json = named_kernel(prediction.name);
  json["gpu"] = prediction.gpu;
  json["model"] = model::kMethodNames.at(static_cast<std::size_t>(prediction.method));
  json["validation"] = text_or_null(prediction.validation);
  json["launches"] = prediction.launches;
  json["time_us"] = if_launched(prediction.time_us);
  json["energy_uj"] = if_launched(prediction.energy_uj);
  json["power_w"] = if_launched(prediction.power_w());
  json["clock_mhz"] = prediction.clock_mhz;
  json["bound"] = if_launched(name_of(prediction.bound));
  json["utilization"] = if_launched(utilization);
  json["occupancy"] = if_launched(prediction.occupancy.fraction);
  json["occupancy_limit"] = if_launched(name_of(prediction.occupancy.limit));
  json["registers"] = prediction.registers;
  json["static_shared_bytes"] = prediction.shared_bytes;
  json["stack_bytes"] = prediction.stack_bytes;
  json["machine_instructions"] = if_launched(whole(prediction.machine_instructions));
  json["flops"] = if_launched(whole(prediction.flops));
  json["l2_bytes"] = if_launched(whole(prediction.l2_bytes));
  json["dram_bytes"] = if_launched(whole(prediction.dram_bytes));
  json["sampled"] = prediction.sampled_share < 1;
  json["notes"] = prediction.notes;
  if (const auto& what_if = prediction.what_if) {
    json["time_without_us"] =
        if_launched(Json::object({{"divergence", what_if->no_divergence_us},
                                  {"uncoalesced", what_if->coalesced_us},
                                  {"bank_conflicts", what_if->no_bank_conflicts_us}}));
  }
  return json;
}

std::string other_gpu_note(const profile::Profile& profile, const std::string& gpu) {
  const std::string seen = std::filesystem::path(profile.run.gpu).stem();
  if (seen == gpu) return {};
  return fmt::format(
      "The target ran as {}. If it sizes its launches by the GPU's properties, predict it with "
      "--gpu {} alone.",
      seen, gpu);
}

Json prediction_document(const profile::Profile& profile,
                         std::span<const findings::PricedKernel> kernels) {
  Json document = new_document();
  document["run"] = to_json(profile.run);
  document["predictions"] = Json::array();
  for (const findings::PricedKernel& kernel : kernels) {
    Json entry = to_json(kernel.prediction);
    if (const std::string note = other_gpu_note(profile, kernel.prediction.gpu); !note.empty())
      entry["notes"].push_back(note);
    entry["lines"] = array_of(kernel.lines, [](const findings::CostlyLine& line) {
      Json json = place_json(line.where);
      json["bound_share"] = line.bound_share;
      json["time_share"] = line.time_share;
      json["machine_instructions"] = whole(line.machine_instructions);
      return json;
    });
    document["predictions"].push_back(std::move(entry));
  }
  return document;
}

}  // namespace lanewise::report
