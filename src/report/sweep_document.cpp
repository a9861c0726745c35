#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "report/csv.hpp"
#include "report/document.hpp"
#include "report/sweep_report.hpp"
#include "support/text.hpp"

namespace lanewise::report {
namespace {

// The number that a parameter's value spells, if it is one.
std::optional<Json> number_in(const std::string& value) {
  const auto spelled = [&](auto number) {
    return parse_number(value, number) ? std::optional<Json>(number) : std::nullopt;
  };
  if (value.find_first_not_of("0123456789-+.e") != std::string::npos) return std::nullopt;
  const std::optional<Json> whole = spelled(std::int64_t{});
  return whole ? whole : spelled(double{});
}

Json count_json(const sweep::Count& count) {
  if (count.value < 0x1p63L) return static_cast<std::uint64_t>(count.value);
  return static_cast<double>(
      std::min<long double>(count.value, std::numeric_limits<double>::max()));
}

Json score_json(const sweep::Score& score) {
  return Json::object({{"count", score.count},
                       {"rank_correlation", score.rank_correlation},
                       {"mean_error", score.mean_error},
                       {"median_error", score.median_error},
                       {"bias", score.bias},
                       {"mean_error_without_bias", score.mean_error_without_bias},
                       {"top5_loss", score.shortlist_loss},
                       {"energy_mean_error", score.energy_mean_error},
                       {"machine_instructions_median_error", score.instructions_median_error},
                       {"registers_equal", score.registers_equal}});
}

// The numbers that JSON and CSV both have.
Json::Object figures(const sweep::Outcome& outcome) {
  return {{"time_us", outcome.time_us},
          {"energy_uj", outcome.energy_uj},
          {"occupancy", outcome.occupancy},
          {"registers", outcome.registers},
          {"shared_bytes", outcome.shared_bytes},
          {"stack_bytes", outcome.stack_bytes},
          {"machine_instructions", outcome.machine_instructions},
          {"sampled_share", outcome.sampled_share}};
}

Json entry_json(const sweep::Spec& spec, const sweep::Entry& entry, std::size_t rank) {
  const sweep::Outcome& outcome = entry.outcome;
  Json json = Json::object({{"parameters", Json::object()}, {"status", outcome.status_name()}});
  for (std::size_t i = 0; i < spec.parameters.size(); ++i) {
    const std::string& value = spec.parameters[i].values[entry.point[i]];
    json["parameters"][spec.parameters[i].name] = number_in(value).value_or(value);
  }
  if (outcome.is_predicted()) {
    json["rank"] = rank;
    const Json kernel = named_kernel(outcome.kernel);
    for (const auto& [key, value] : kernel.members()) json[key] = value;
    json["grid"] = std::vector(outcome.grid.begin(), outcome.grid.end());
    json["block"] = std::vector(outcome.block.begin(), outcome.block.end());
    json["bound"] = outcome.bound;
    for (const auto& [key, value] : figures(outcome)) json[key] = value;
    json["notes"] = outcome.notes;
  } else {
    json["reason"] = outcome.reason;
  }
  if (const auto& measured = entry.measured) {
    json["measured"] = Json::object({{"time_us", measured->time_us},
                                     {"energy_uj", measured->energy_uj},
                                     {"machine_instructions", measured->machine_instructions},
                                     {"registers", measured->registers}});
  }
  return json;
}

}  // namespace

Json sweep_document(const Sweep& sweep) {
  const sweep::Options& options = sweep.options;
  Json document = new_document();
  document["spec"] = sweep.spec.path.string();
  document["parameters"] = array_of(sweep.spec.parameters, [](auto& each) { return each.name; });
  document["space_size"] = count_json(sweep.result.space_size);
  document["space_size_is_exact"] = sweep.result.space_size.is_exact;
  document["sample"] = options.sample;
  document["seed"] = options.seed;
  document["model"] =
      model::kMethodNames.at(static_cast<std::size_t>(options.gpus.front().model.method));
  document["ptx_architecture"] = options.evaluation.architecture;
  document["ranked_by"] = options.by_energy ? "energy" : "time";
  document["notes"] = sweep.result.notes;
  for (const sweep::Ranking& ranking : sweep.result.rankings) {
    Json json =
        Json::object({{"gpu", ranking.gpu.name},
                      {"validation", text_or_null(ranking.entries.front().outcome.validation)},
                      {"candidates", count_json(ranking.candidates)},
                      {"score", ranking.score ? score_json(*ranking.score) : Json()},
                      {"configurations", Json::array()},
                      {"rejected", Json::array()}});
    std::size_t rank = 0;
    for (const sweep::Entry& entry : ranking.entries) {
      Json one = entry_json(sweep.spec, entry, ++rank);
      if (entry.outcome.is_predicted() && !options.evaluation.profile_folder.empty()) {
        one["profile"] =
            saved_profile(options.evaluation, sweep.spec, entry.point, ranking.gpu).string();
      }
      json[entry.outcome.is_predicted() ? "configurations" : "rejected"].push_back(std::move(one));
    }
    document["rankings"].push_back(std::move(json));
  }
  return document;
}

std::string sweep_csv(const Sweep& sweep) {
  const std::vector<sweep::Parameter>& parameters = sweep.spec.parameters;
  std::vector<std::string> cells{"gpu", "rank"};
  for (const auto& parameter : parameters) cells.push_back(csv_field(parameter.name));
  for (const auto& figure : figures({})) cells.push_back(figure.first);
  if (sweep.options.measured) cells.emplace_back("measured_us");
  cells.insert(cells.end(), {"bound", "status", "reason"});
  std::string text = join(cells, ",") + "\n";
  for (const sweep::Ranking& ranking : sweep.result.rankings) {
    std::size_t rank = 0;
    for (const sweep::Entry& entry : ranking.entries) {
      const sweep::Outcome& outcome = entry.outcome;
      const bool predicted = outcome.is_predicted();
      cells = {csv_field(ranking.gpu.name), predicted ? std::to_string(++rank) : ""};
      for (std::size_t i = 0; i < parameters.size(); ++i) {
        const std::string& value = parameters[i].values[entry.point[i]];
        cells.push_back(number_in(value) ? value : csv_field(value));
      }
      for (const auto& figure : figures(outcome))
        cells.push_back(predicted ? figure.second.dump(false) : "");
      if (entry.measured) cells.push_back(fmt::format("{}", entry.measured->time_us));
      cells.insert(cells.end(), {outcome.bound, std::string(outcome.status_name()),
                                 predicted ? "" : csv_field(rejection(outcome))});
      text += join(cells, ",") + "\n";
    }
  }
  return text;
}

}  // namespace lanewise::report
