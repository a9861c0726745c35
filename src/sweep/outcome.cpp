#include "sweep/outcome.hpp"

namespace lanewise::sweep {
namespace {

void for_each_field(auto& outcome, auto visit) {
  [&](auto&... fields) {
    (visit(fields), ...);
  }(outcome.reason, outcome.kernel, outcome.grid[0], outcome.grid[1], outcome.grid[2],
    outcome.block[0], outcome.block[1], outcome.block[2], outcome.time_us, outcome.energy_uj,
    outcome.bound, outcome.occupancy, outcome.registers, outcome.shared_bytes, outcome.stack_bytes,
    outcome.machine_instructions, outcome.sampled_share, outcome.validation, outcome.notes);
}

void read(const Json& json, std::string& field) { field = json.string(); }
void read(const Json& json, std::uint32_t& field) { field = json.count(); }
void read(const Json& json, double& field) { field = json.number(); }
void read(const Json& json, std::vector<std::string>& field) {
  for (const Json& element : json.elements()) field.push_back(element.string());
}

}  // namespace

Json to_json(const Outcome& outcome) {
  Json json = Json::array({static_cast<unsigned>(outcome.status)});
  for_each_field(outcome, [&](const auto& field) { json.push_back(field); });
  return json;
}

Outcome outcome_from(const Json& json) {
  Outcome outcome{static_cast<Outcome::Status>(json.at(0).count())};
  std::size_t index = 0;
  for_each_field(outcome, [&](auto& field) { read(json.at(++index), field); });
  return outcome;
}

}  // namespace lanewise::sweep
