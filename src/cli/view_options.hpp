// The options that say how a profile is shown, for `profile` and `report`.
#pragma once

#include <filesystem>

#include "cli/subcommand.hpp"
#include "report/profile_report.hpp"

namespace lanewise::cli {

struct ViewOptions {
  std::filesystem::path json;
  std::filesystem::path html;
  report::ProfileView view;
};

void add_view_options(Subcommand& command, ViewOptions& options);

// What --html does. `gpus` is a list with commas, whose first is explained. If it is empty, that is
// the profile's own GPU, and the kernels that take longest are compared on all the built-in ones.
void write_profile_page(const std::filesystem::path& path, const profile::Profile& profile,
                        const findings::Assessment& assessment, const std::string& gpus = {});

}  // namespace lanewise::cli
