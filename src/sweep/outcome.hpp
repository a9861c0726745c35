// What became of one configuration on one GPU.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "support/json.hpp"

namespace lanewise::sweep {

struct Outcome {
  enum class Status : std::uint8_t {
    predicted,
    does_not_compile,
    cannot_launch,  // its shape or arguments are wrong, or the engine lacks an instruction
    does_not_fit,   // this GPU
    faults,
    wrong_output,
  };
  static constexpr std::array<std::string_view, 6> kStatusNames{
      "predicted", "does_not_compile", "cannot_launch", "does_not_fit", "faults", "wrong_output"};

  Status status = Status::predicted;
  std::string reason;  // a whole message, if it was not predicted

  std::string kernel;  // its symbol
  std::array<std::uint32_t, 3> grid{};
  std::array<std::uint32_t, 3> block{};
  double time_us = 0;
  double energy_uj = 0;
  std::string bound;
  double occupancy = 0;
  std::uint32_t registers = 0;
  std::uint32_t shared_bytes = 0;  // static and dynamic
  std::uint32_t stack_bytes = 0;
  double machine_instructions = 0;
  double sampled_share = 1;  // of the launch's blocks
  std::string validation;    // the model's measured error on this GPU, if it has one
  std::vector<std::string> notes;

  bool is_predicted() const { return status == Status::predicted; }
  std::string_view status_name() const { return kStatusNames.at(static_cast<std::size_t>(status)); }
};

// For the cache, and for messages between ranks. Nothing is lost on the way.
Json to_json(const Outcome& outcome);
Outcome outcome_from(const Json& json);

}  // namespace lanewise::sweep
