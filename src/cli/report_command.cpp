// `lanewise report`: shows a saved profile.
#include <fmt/core.h>

#include "cli/view_options.hpp"
#include "profile/profile_file.hpp"
#include "report/document.hpp"
#include "report/profile_document.hpp"
#include "support/kernel_filter.hpp"
#include "support/output_path.hpp"

namespace lanewise::cli {
namespace {

struct Options {
  std::filesystem::path file;
  std::string kernel_pattern;
  ViewOptions shown{.view = {.show_messages = true}};
};

int run(const Options& options) {
  const std::filesystem::path& json = options.shown.json;
  const KernelFilter filter(options.kernel_pattern);
  check_output_path(json, {options.file});
  profile::Profile profile = profile::read_profile(options.file);
  std::erase_if(profile.kernels, [&](const auto& kernel) { return !filter.matches(kernel.name); });
  if (profile.kernels.empty() && !options.kernel_pattern.empty()) {
    throw InputError({options.file.string()},
                     fmt::format("no kernel matches '{}'", options.kernel_pattern),
                     "leave --kernel out to see their names");
  }
  const findings::Assessment assessment = findings::assess(profile);
  if (!json.empty()) report::write_document(json, report::profile_document(profile, assessment));
  if (json != "-" && json != "/dev/stdout") {
    fmt::print("{}", profile_report(profile, assessment, report::Terminal::of(stdout),
                                    options.shown.view));
  }
  return kSuccess;
}

}  // namespace

void add_report_command(Subcommand& lanewise) {
  Subcommand& command = lanewise.subcommand("report", "Show a saved profile");
  auto& options = command.state<Options>();
  command.argument("FILE", options.file, "What `lanewise profile -o` wrote").required();
  add_view_options(command, options.shown);
  command.option("--kernel", "REGEX", options.kernel_pattern,
                 "Show only the kernels whose names match");
  command.example("lanewise report run.lw --kernel blur --lines");
  command.example("lanewise report run.lw --json run.json");
  command.action = [&options] { return run(options); };
}

}  // namespace lanewise::cli
