#include "report/html/profile_page.hpp"

#include <fmt/core.h>

#include "report/document.hpp"
#include "report/html/graph_layout.hpp"
#include "report/html/kernel_code.hpp"
#include "report/html/page.hpp"
#include "report/prediction_report.hpp"
#include "report/profile_report.hpp"
#include "support/text.hpp"

namespace lanewise::report {
namespace {

using findings::Assessment;
using findings::Forecast;
using profile::Profile;

// A larger graph takes Graphviz minutes, and nobody reads it.
constexpr std::size_t kMaxGraphBlocks = 1000;

Json gpu_json(const findings::GpuForecast& gpu) {
  const model::Device& device = gpu.device;
  const auto peak = [&](double lanes) {
    return 2e6 * lanes * device.sm_count * device.boost_clock_mhz;
  };
  const auto entry = [](const auto& priced) { return priced ? to_json(*priced) : Json(); };
  return Json::object({{"name", device.name},
                       {"product", device.product},
                       {"validation", device.rates.validation},
                       {"bytes_per_second", device.memory_bytes_per_second()},
                       {"fp32_flops", peak(device.rates.fp32)},
                       {"fp64_flops", peak(device.rates.fp64)},
                       {"refusals", gpu.refusals},
                       {"predictions", array_of(gpu.kernels, entry)}});
}

Json findings_json(const Assessment& assessment, const findings::GpuForecast& gpu,
                   profile::SourceText& source) {
  Json list = Json::array();
  for (const findings::WastefulLine& line : assessment.lines) {
    for (const findings::Waste& waste : line.wastes) {
      Json gain;
      if (const auto& prediction = gpu.kernels[line.kernel]) {
        const auto [time_us, modelled] = estimate_gain(assessment, line, waste, *prediction);
        gain = Json::object({{"time_us", time_us}, {"modelled", modelled}});
      }
      list.push_back(Json::object({{"kernel", line.kernel},
                                   {"file", line.place.line.file},
                                   {"line", line.place.line.line},
                                   {"text", trim(source.line(line.place.line))},
                                   {"library", line.place.library},
                                   {"title", waste.explanation.title},
                                   {"problem", waste.explanation.problem},
                                   {"advice", waste.explanation.advice},
                                   {"share", waste.work / assessment.work},
                                   {"gain", std::move(gain)}}));
    }
  }
  return list;
}

// Gives each part its "layout", or else says why it has "no_layout". Returns a failure of Graphviz.
std::optional<std::string> add_layouts(std::vector<Json>& parts, std::vector<graph::Graph> graphs) {
  std::vector<Json*> drawn;
  for (std::size_t kernel = 0; kernel < parts.size(); ++kernel) {
    if (graphs[kernel].size() <= kMaxGraphBlocks) {
      drawn.push_back(&parts[kernel]);
    } else {
      parts[kernel]["no_layout"] =
          fmt::format("More than {} blocks ran, too many to draw.", with_commas(kMaxGraphBlocks));
    }
  }
  std::erase_if(graphs, [](const graph::Graph& edges) { return edges.size() > kMaxGraphBlocks; });
  try {
    std::vector<Json> layouts = lay_out(graphs);
    for (std::size_t index = 0; index < drawn.size(); ++index)
      (*drawn[index])["layout"] = std::move(layouts[index]);
    return std::nullopt;
  } catch (const InputError& error) {
    for (Json* part : drawn) (*part)["no_layout"] = error.cause() + "; " + error.fix();
    return error.what();
  }
}

}  // namespace

std::vector<std::string> write_profile_page(const std::filesystem::path& path,
                                            const Profile& profile, const Assessment& assessment,
                                            const Forecast& forecast) {
  const findings::GpuForecast& first = forecast.gpus.at(0);
  profile::SourceText source(profile);
  Json document = Json::object({{"target", join(profile.run.target, " ")},
                                {"ending", describe_ending(profile.run)},
                                {"notes", profile_notes(profile, assessment)},
                                {"messages", Json::array()},
                                {"kernels", Json::array()},
                                {"compared", forecast.compared},
                                {"findings", findings_json(assessment, first, source)}});
  for (const auto& message : profile.run.messages) document["messages"].push_back(message.text);
  document["gpus"] = array_of(forecast.gpus, gpu_json);

  std::vector<Json> parts;
  std::vector<graph::Graph> graphs;
  for (std::size_t index = 0; index < profile.kernels.size(); ++index) {
    const profile::KernelProfile& kernel = profile.kernels[index];
    const profile::KernelSummary& summary = assessment.kernels[index];
    Json entry = named_kernel(kernel.name);
    entry["launches"] = kernel.totals.launches;
    entry["faulted_launches"] = kernel.totals.faulted_launches;
    entry["shape"] = describe_shapes(kernel.shapes);
    entry["counts"] = page_counts(summary.metrics);
    document["kernels"].push_back(std::move(entry));
    KernelCode code = kernel_code(profile, kernel, summary, first.kernels[index], source);
    parts.push_back(std::move(code.part));
    graphs.push_back(std::move(code.edges));
  }

  std::vector<std::string> missing = first.refusals;
  if (auto failure = add_layouts(parts, std::move(graphs))) missing.push_back(std::move(*failure));
  write_page(path, "profile", document, parts);
  return missing;
}

}  // namespace lanewise::report
