#include "mpi/host/prediction.hpp"

#include <fmt/core.h>

#include <cstring>

#include "mpi/host/compute_model.hpp"
#include "mpi/host/predictor_file.hpp"
#include "support/error.hpp"
#include "support/file.hpp"
#include "support/process.hpp"

namespace lanewise::mpi {
namespace {

namespace fs = std::filesystem;

fs::path locate(const std::string& name) {
  if (name.find('/') != std::string::npos || fs::exists(name)) return fs::absolute(name);
  return find_program(name).value_or(name);
}

// A predictor, and the variant of it that is being run.
class Runner {
 public:
  explicit Runner(const PredictionRequest& request)
      : request_(request),
        executable_(locate(request.command.front())),
        bundle_(bundle_of(read_file(executable_), request.command.front())) {
    if (bundle_.variant != request.variant || bundle_.cpu != request.machine.core.model)
      recompile(request.variant);
  }

  void run(std::uint32_t ranks, Prediction& prediction) {
    Trace trace;
    std::string output = execute(ranks, trace);
    while (trace.failure && trace.failure->kind == Failure::Kind::missing_data) {
      deliver_more(*trace.failure);
      output = execute(ranks, trace);
    }
    if (!trace.failure) {
      prediction.runs.push_back(
          evaluate(bundle_.program, trace, request_.machine, request_.ranks_per_node));
      prediction.runs.back().output = std::move(output);
      return;
    }
    FailedRun failed{ranks, trace.failure->kind, {}, std::move(output)};
    for (const Failure::Witness& witness : trace.failure->witnesses) {
      failed.witnesses.push_back({witness.rank, std::nullopt, witness.text});
      if (witness.site) failed.witnesses.back().site = bundle_.program.sites.at(*witness.site);
    }
    prediction.failures.push_back(std::move(failed));
  }

 private:
  void recompile(const Variant& variant) {
    const std::string& cpu = request_.machine.core.model;
    if (bundle_.cpu != cpu) bundle_.costs.clear();
    bundle_.cpu = cpu;
    bundle_.variant = variant;
    const std::string bytes = build_predictor(bundle_, false);
    bundle_ = bundle_of(bytes, request_.command.front());
    executable_ = work_.path() / executable_.filename();
    write_executable(executable_, bytes);
  }

  void deliver_more(const Failure& failure) {
    Variant variant = bundle_.variant;
    std::vector<std::uint32_t>& sites = variant.delivered_sites;
    for (const Failure::Witness& witness : failure.witnesses) {
      if (std::ranges::count(sites, *witness.site) == 0) sites.push_back(*witness.site);
    }
    if (variant == bundle_.variant) throw InternalError("a delivered message has no data");
    recompile(variant);
  }

  RunSettings settings_for(std::uint32_t ranks) const {
    const LogGP within(request_.machine.within_node);
    const LogGP between(request_.machine.between_nodes);
    const LogGP& usual = ranks > request_.ranks_per_node ? between : within;
    return {ranks,
            request_.ranks_per_node,
            within.eager_limit,
            between.eager_limit,
            usual.latency + 2 * usual.overhead,
            usual.rendezvous_per_byte,
            rough_seconds_per_tick(bundle_.program, request_.machine),
            work_.path() / "trace",
            request_.input};
  }

  // Returns what the program printed.
  std::string execute(std::uint32_t ranks, Trace& trace) {
    const RunSettings settings = settings_for(ranks);
    const std::string settings_path = work_.path() / "settings";
    if (!save(settings_path, settings))
      throw InputError({settings_path}, "cannot write this file",
                       "set TMPDIR to a folder with room");
    constexpr std::string_view kPlaceholder = "{ranks}";
    std::vector<std::string> command = request_.command;
    for (std::string& word : command) {
      for (std::size_t at = 0; (at = word.find(kPlaceholder)) != std::string::npos;)
        word.replace(at, kPlaceholder.size(), std::to_string(ranks));
    }
    command.front() = executable_;
    fs::remove(settings.trace_path);
    const ProcessResult result = capture_process({command, {{kSettingsVariable, settings_path}}});
    trace = {};
    if (!load(settings.trace_path, trace)) {
      const std::string how =
          result.signal != 0 ? strsignal(result.signal) : fmt::format("status {}", result.status);
      trace = {.failure = Failure{
                   Failure::Kind::crash,
                   {{0, std::nullopt,
                     fmt::format("{}, and no trace was left; memory or disk space may have run out",
                                 how)}}}};
    }
    return result.output + result.errors;
  }

  const PredictionRequest& request_;
  TemporaryDirectory work_;
  fs::path executable_;
  Bundle bundle_;
};

}  // namespace

Prediction predict(const PredictionRequest& request) {
  Runner runner(request);
  Prediction prediction;
  for (const std::uint32_t ranks : request.ranks) runner.run(ranks, prediction);
  set_aside_early_ends(prediction);
  compare_runs(prediction, request.weak);
  return prediction;
}

}  // namespace lanewise::mpi
