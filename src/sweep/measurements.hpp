// What a table of measurements on real GPUs says of the points of a space.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/device.hpp"
#include "sweep/spec.hpp"

namespace lanewise::sweep {

struct MeasuredFile {
  std::filesystem::path path;
  std::vector<std::string> conditions;  // COLUMN=VALUE: only the rows that meet them all count
  std::string time_column;              // NAME or NAME:UNIT; empty to find it by its heading
  char decimal_mark = 0;                // '.' or ',', or 0 to find it out
};

// The medians of a point's rows.
struct Measured {
  double time_us = 0;
  std::optional<double> energy_uj;
  std::optional<double> machine_instructions;
  std::optional<double> registers;

  bool operator==(const Measured&) const = default;
};

struct Measurements {
  std::vector<std::map<Point, Measured>> by_gpu;
  std::vector<std::string> notes;  // of rows that were ignored or merged
};

// `text` is the file's, after normalize_text. Rows that break a restriction are among the results.
// Throws InputError, also if a GPU is left with no row.
Measurements parse_measurements(std::string_view text, const MeasuredFile& file, const Spec& spec,
                                const std::vector<model::Device>& gpus);

}  // namespace lanewise::sweep
