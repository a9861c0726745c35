#include "cli/baseline_options.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "model/predict.hpp"
#include "profile/profile_file.hpp"
#include "support/text.hpp"

namespace lanewise::cli {
namespace {

double limit_of(const std::string& text) {
  double percent = -1;
  const char* const end = text.data() + text.size();
  const std::string_view rest = trim({std::from_chars(text.data(), end, percent).ptr, end});
  const bool may_be_a_fraction = rest.empty() && percent > 0 && percent < 1;
  if (percent >= 0 && std::isfinite(percent) && (rest.empty() || rest == "%") &&
      !may_be_a_fraction) {
    return percent / 100;
  }
  throw InputError({}, fmt::format("--fail-above {} is not a percentage", text),
                   "write it as 5% or 0.5%");
}

findings::Gate gate_of(const BaselineOptions& options) {
  findings::Gate gate;
  if (!options.limit.empty()) gate.limit = limit_of(options.limit);
  if (!options.metrics.empty()) gate.figures = options.metrics;
  const std::vector<std::string> known = findings::figure_names();
  for (const std::string& metric : gate.figures) {
    if (std::ranges::count(known, metric) != 0) continue;
    throw InputError({}, fmt::format("there is no metric '{}'", metric),
                     "use " + join(known, ", "));
  }
  return gate;
}

void check_complete(const profile::Profile& profile, const std::filesystem::path& file,
                    bool is_gate) {
  if (profile.kernels.empty()) {
    throw InputError({file.string()}, "there is no kernel to compare",
                     "check --kernel, and that the program launches one");
  }
  if (is_gate && profile.run.exit_status() != 0) {
    throw InputError({file.string()},
                     fmt::format("this run failed with status {}, so its counts may be incomplete",
                                 profile.run.exit_status()),
                     "mend that first, or leave --fail-above out to see the changes");
  }
}

}  // namespace

bool leaves_out_launches(const profile::Profile& profile) {
  std::uint64_t counted = 0;
  for (const profile::KernelProfile& kernel : profile.kernels) counted += kernel.totals.launches;
  return profile.run.exit_status() == 0 && (profile.run.killed || counted < profile.run.launches);
}

void add_baseline_options(Subcommand& command, BaselineOptions& options) {
  command.option("--baseline", "OLD.lw", options.file, "Show what changed since this profile");
  command.option("--fail-above", "PERCENT", options.limit,
                 "Exit with 1 if a kernel, or the total, grew by more");
  command
      .option("--metric", "NAME", options.metrics,
              "What is compared: work (the default), time, or a key of the metrics")
      .comma_separated();
  command.option("--markdown", "FILE", options.markdown,
                 "Write the changes as Markdown; - is standard output");
}

std::optional<findings::Changes> compare_with_baseline(const BaselineOptions& options,
                                                       const profile::Profile& current,
                                                       const std::filesystem::path& current_file,
                                                       bool is_partial,
                                                       const KernelFilter& filter) {
  if (options.file.empty()) {
    if (options.limit.empty() && options.metrics.empty() && options.markdown.empty())
      return std::nullopt;
    throw InputError({}, "--fail-above, --metric and --markdown need something to compare with",
                     "add --baseline OLD.lw");
  }
  const findings::Gate gate = gate_of(options);
  profile::Profile baseline = profile::read_profile(options.file);
  if (gate.limit && leaves_out_launches(baseline) != is_partial) {
    throw InputError({(is_partial ? current_file : options.file).string()},
                     "this profile counts only some launches, and the other counts all",
                     "make both with the same --kernel, --launch-count and --kill");
  }
  std::erase_if(baseline.kernels, [&](const auto& kernel) { return !filter.matches(kernel.name); });
  check_complete(baseline, options.file, gate.limit.has_value());
  check_complete(current, current_file, gate.limit.has_value());
  if (std::ranges::count(gate.figures, findings::kTime) == 0)
    return compare(baseline, current, gate);

  const model::Device device =
      model::find_device(options.gpu.empty() ? current.run.gpu : options.gpu);
  findings::Changes changes = compare(baseline, current, gate, [&](auto& profile, auto& kernel) {
    return predict(device, profile.module_of(kernel), kernel).time_us;
  });
  changes.notes.push_back(
      fmt::format("times are predictions for {} ({})", device.name,
                  device.rates.validation.empty() ? "not validated" : device.rates.validation));
  return changes;
}

}  // namespace lanewise::cli
