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

inline void add_view_options(Subcommand& command, ViewOptions& options) {
  command.option("--json", "FILE", options.json,
                 "Write every figure as JSON; - is standard output");
  command.option("--html", "FILE", options.html, "Write a page for a browser, with predictions");
  command.option("--top", "N", options.view.top, "How many wasteful lines to explain (default 5)");
  command.flag("--lines", options.view.all_lines, "List every kernel and every line");
}

}  // namespace lanewise::cli
