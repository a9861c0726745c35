// The options of `report` that compare a profile with an earlier one.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "cli/subcommand.hpp"
#include "findings/changes.hpp"
#include "support/kernel_filter.hpp"

namespace lanewise::cli {

struct BaselineOptions {
  std::filesystem::path file;
  std::string limit;
  std::vector<std::string> metrics;
  std::string gpu;
  std::filesystem::path markdown;
};

void add_baseline_options(Subcommand& command, BaselineOptions& options);

// Whether a run that did not fail has counted only some of its program's launches.
bool leaves_out_launches(const profile::Profile& profile);

// Nothing without --baseline. `current` has been through `filter`, and `is_partial` is whether it
// left out launches before that. Throws InputError, also for a run whose counts could pass the gate
// by being incomplete.
std::optional<findings::Changes> compare_with_baseline(const BaselineOptions& options,
                                                       const profile::Profile& current,
                                                       const std::filesystem::path& current_file,
                                                       bool is_partial, const KernelFilter& filter);

}  // namespace lanewise::cli
