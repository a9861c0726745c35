// `lanewise run`: runs a target without a GPU.
#include "cli/target_options.hpp"
#include "report/document.hpp"
#include "report/profile_report.hpp"
#include "support/console.hpp"

namespace lanewise::cli {
namespace {

struct RunOptions {
  TargetOptions target;
  std::filesystem::path json;
};

int run_program(const RunOptions& options) {
  const bool counting = !options.json.empty();
  const profile::Profile profile = run_target(options.target, counting, {options.json});
  if (profile.run.signal != 0 || profile.run.killed) {
    show(stderr, "lanewise: {}\n", report::describe_ending(profile.run));
  }
  if (counting) {
    report::write_document(options.json,
                           report::profile_document(profile, findings::assess(profile)));
  }
  return profile.run.exit_status();
}

}  // namespace

void add_run_command(Subcommand& lanewise) {
  Subcommand& command = lanewise.subcommand("run", "Run a CUDA program without a GPU");
  auto& options = command.runs<RunOptions>(run_program);
  add_target_options(command, options.target);
  command.option("--json", "FILE", options.json, "Count too, and write what `profile --json` does");
  command.example("lanewise run app.cu -- input.txt");
  command.example("lanewise run --timeout 60 -- ctest");
  command.example("lanewise run launch.toml -D BLOCK=128");
}

}  // namespace lanewise::cli
