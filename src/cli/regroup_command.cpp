// `lanewise regroup`: gives threads with similar work to the same warp.
#include <fmt/core.h>

#include <algorithm>

#include "cli/target_options.hpp"
#include "optimize/captured_run.hpp"
#include "regroup/output.hpp"
#include "report/document.hpp"
#include "report/html/page.hpp"
#include "report/regroup_report.hpp"
#include "support/console.hpp"
#include "support/kernel_filter.hpp"
#include "support/output_path.hpp"
#include "support/text.hpp"
#include "toolchain/kernel_digest.hpp"

namespace lanewise::cli {
namespace {

namespace fs = std::filesystem;

struct RegroupOptions {
  TargetOptions target;
  fs::path folder;
  fs::path json;
  fs::path html;
  fs::path table;
  std::vector<std::string> methods;
  std::vector<regroup::Window> windows;
};

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error || !fs::is_directory(folder)) {
    throw InputError({folder.string()},
                     "cannot make this folder" + (error ? ": " + error.message() : ""),
                     "give -o a folder that can be written");
  }
  check_writable(folder / "regroup.cuh");
}

const profile::KernelProfile& only_kernel(const profile::Profile& profile) {
  if (profile.kernels.empty()) {
    throw InputError({},
                     fmt::format("none of the target's {} was chosen",
                                 counted(profile.run.launches, "launch", "launches")),
                     "check --kernel and --launch-skip; `lanewise profile` lists the kernels");
  }
  if (profile.kernels.size() == 1) return profile.kernels[0];
  std::vector<std::string> names;
  names.reserve(profile.kernels.size());
  for (const auto& kernel : profile.kernels) names.push_back(plain_name(kernel.name));
  throw InputError({}, "several kernels were chosen: " + join(names, ", "),
                   "name one, as in --kernel '^name$'");
}

regroup::StudyOptions study_options(const RegroupOptions& options, const model::Device& device) {
  if (std::ranges::count(options.windows, 0) != 0) {
    throw InputError({}, "--window 0 holds no block", "give 1 or more; the grid is always tried");
  }
  regroup::StudyOptions study{.device = device,
                              .windows = options.windows,
                              .table = options.table,
                              .threads = options.target.settings.threads};
  if (!options.table.empty()) regroup::read_table(options.table);  // before the target runs
  std::erase_if(study.methods, [&](regroup::Method method) {
    return !options.methods.empty() && std::ranges::count(options.methods, name_of(method)) == 0;
  });
  return study;
}

int run_regroup(const RegroupOptions& options) {
  const PreparedTarget prepared = prepare_target(options.target, {});
  const regroup::StudyOptions wishes =
      study_options(options, model::find_device(options.target.settings.gpu));
  make_folder(options.folder);
  for (const fs::path& output : {options.json, options.html}) claim_output(output);

  const optimize::CapturedRun captured(prepared.target, prepared.run);
  const profile::Profile& profile = captured.profile();
  if (profile.run.gravest != profile::Severity::warning) return profile.run.exit_status();
  const profile::KernelProfile& kernel = only_kernel(profile);
  std::vector<profile::CapturedLaunch> launches = captured.launches(kernel);
  if (launches.empty()) {
    throw InputError({}, fmt::format("no launch of {} could be captured", plain_name(kernel.name)),
                     "give the program a smaller input; the header serves larger ones too");
  }
  const regroup::Study study =
      regroup::study_launch(profile.module_of(kernel), std::move(launches[0]), wishes);

  const toolchain::KernelDigests digests(profile.modules[kernel.module].text.units);
  const ptx::Function& original = study.code.module.functions[study.code.original];
  const std::string digest =
      digests.of(original.original_name.empty() ? original.name : original.original_name);
  const std::vector<std::string> files = write_files(options.folder, study, digest);
  show_text(stdout, regroup_report(study, options.folder, files, report::Terminal::of(stdout)));
  const Json document = report::regroup_document(study, files);
  if (!options.json.empty()) report::write_document(options.json, document);
  if (!options.html.empty()) report::write_page(options.html, "regroup", document);
  return study.has_mismatch() ? kFailure : kSuccess;
}

}  // namespace

void add_regroup_command(Subcommand& lanewise) {
  Subcommand& command =
      lanewise.subcommand("regroup", "Give threads with similar work to the same warp");
  auto& options = command.runs<RegroupOptions>(run_regroup);
  command.option("-o,--output", "DIR", options.folder, "Where the headers, PTX and tables go")
      .required();
  command.option("--method", "NAME", options.methods, "How to group threads (default: all three)")
      .comma_separated()
      .one_of({"sort", "greedy", "greedy-max"});
  command
      .option("--window", "BLOCKS", options.windows,
              "Also try moving threads only among so many blocks (default: 1, and 4,096 threads)")
      .comma_separated();
  command.option("--table", "FILE", options.table, "Also try this earlier table");
  command.option("--json", "FILE", options.json, "Write the results as JSON");
  command.option("--html", "FILE", options.html, "Write them as a web page");
  add_target_options(command, options.target);
  command.example("lanewise regroup --kernel trace -o out app.cu -- scene.txt");
  command.example(
      "lanewise regroup --kernel spmv --launch-skip 3 --method sort -o out -- ./solver");
}

}  // namespace lanewise::cli
