#include "cli/search_options.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include "cli/card_options.hpp"
#include "jobs/ranks.hpp"
#include "report/terminal.hpp"
#include "support/console.hpp"

namespace lanewise::cli {
namespace {

// On a terminal each line takes the place of the last.
void show_search_progress(const optimize::SearchProgress& progress) {
  const bool overwrites = isatty(STDERR_FILENO) != 0;
  if (overwrites) erase_line(stderr);
  show(stderr, "{}: {} of {} candidates, {} distinct in machine code, best {:+.1f}%{}",
       report::short_kernel_name(progress.kernel, 30), progress.tried, progress.budget,
       progress.distinct, 100 * (progress.best - 1),
       overwrites && progress.tried < progress.budget ? "" : "\n");
}

}  // namespace

void SearchSetup::add_options(Subcommand& command) {
  command.option("--objective", "NAME", objective_, "What schedule picks by (default time)")
      .one_of({"time", "energy", "edp"});
  command.option("--budget", "N", budget_, "Schedules to try for each kernel (default 96)");
  command.option("--seed", "N", seed_, "Of the search (default 1)");
  command.option("--search", "NAME", method_, "How to search (default spea2)")
      .one_of({"spea2", "random"});
  command.flag("--no-alias", no_alias_, "Assert that pointer parameters never overlap");
  command.option("--checkpoint", "FILE", checkpoint_path_,
                 "Keep the search's scores here, and resume from them");
  command.option("--feedback", "NAME", feedback_, "What scores a schedule (default model)")
      .one_of({"model", "gpu"});
  add_card_options(command, card_options_);
}

void SearchSetup::refuse_options() const {
  if (objective_.empty() && method_.empty() && feedback_.empty() && !budget_ && !seed_ &&
      !no_alias_ && checkpoint_path_.empty())
    return;
  throw InputError({},
                   "--objective, --budget, --seed, --search, --no-alias, --checkpoint and "
                   "--feedback are for the pass schedule",
                   "add --passes schedule, or --passes uniform,fuse,schedule");
}

void SearchSetup::open_card(const model::Device& device, const jobs::Ranks& ranks,
                            bool has_launches) {
  if (!has_launches) {
    throw InputError({}, "--feedback gpu needs a launch to measure",
                     "give app.cu, -- ./app or launch.toml");
  }
  if (ranks.size() > 1) {
    throw InputError({}, "ranks would disturb each other's measurements",
                     "run --feedback gpu without mpirun");
  }
  const optimize::Card& card = card_.emplace(card_options_);
  if (card.architecture() != device.architecture) {
    throw InputError({},
                     fmt::format("the card, {}, is sm_{}, and --gpu {} is sm_{}", card.name(),
                                 card.architecture(), device.name, device.architecture),
                     "choose the card from `lanewise devices` with --gpu");
  }
  if (card.why_no_energy().empty()) return;
  if (!objective_.empty() && objective_ != "time") {
    throw InputError({}, "energy cannot be measured: " + card.why_no_energy(),
                     "use --objective time, or --feedback model");
  }
  show(stderr, "warning: energy will be the measured time at the predicted power: {}\n",
       card.why_no_energy());
}

optimize::SearchOptions SearchSetup::open(const model::Device& device, jobs::Ranks& ranks,
                                          unsigned threads, bool has_launches) {
  if (budget_ == 0U) throw InputError({}, "--budget is 0", "give 1 or more");
  checkpoint_ = optimize::Checkpoint::open(checkpoint_path_);
  if (feedback_ == "gpu") open_card(device, ranks, has_launches);
  optimize::SearchOptions options{.at_random = method_ == "random",
                                  .no_alias = no_alias_,
                                  .threads = threads,
                                  .card = card_ ? &*card_ : nullptr,
                                  .ranks = &ranks,
                                  .checkpoint = &checkpoint_};
  if (objective_ == "energy") options.objective = optimize::Objective::energy;
  if (objective_ == "edp") options.objective = optimize::Objective::edp;
  options.budget = budget_.value_or(options.budget);
  options.seed = seed_.value_or(options.seed);
  if (ranks.is_leader()) options.progress = show_search_progress;
  return options;
}

}  // namespace lanewise::cli
