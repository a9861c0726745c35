#include "sweep/sweep.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "support/file.hpp"
#include "support/text.hpp"
#include "sweep/launch_key.hpp"
#include "sweep/space.hpp"
#include "toolchain/tool_cache.hpp"
#include "toolchain/tools.hpp"

namespace lanewise::sweep {
namespace {

// A configuration, which is compiled and run once for all the GPUs that it was drawn for.
struct Job {
  Point point;
  std::vector<const Gpu*> gpus;
  std::vector<Entry*> entries;
};

// In the order drawn, so that a sweep that is cut short has seen all parts of the space.
std::vector<Job> jobs_of(const Options& options, Result& planned) {
  std::vector<Job> jobs;
  std::map<Point, std::size_t> index;
  for (std::size_t gpu = 0; gpu < options.gpus.size(); ++gpu) {
    for (Entry& entry : planned.rankings[gpu].entries) {
      const auto [found, is_new] = index.emplace(entry.point, jobs.size());
      if (is_new) jobs.push_back({entry.point});
      jobs[found->second].gpus.push_back(&options.gpus[gpu]);
      jobs[found->second].entries.push_back(&entry);
    }
  }
  return jobs;
}

// What ranks must agree on. Headers are not read until they are compiled, so they are not in it.
std::string subject_of(const Spec& spec, const Options& options, const std::vector<Job>& jobs) {
  std::string text = fmt::format("{} {}", kEngineDigest, options.evaluation.architecture);
  for (const auto& input : {spec.path, spec.source}) text += read_file(input);
  for (const Gpu& gpu : options.gpus) text += gpu.description;
  for (const Job& job : jobs)
    text = toolchain::digest(text.append(join(spec.definitions(job.point), " ")));
  return text;
}

std::vector<Outcome> outcomes_from(const std::string& text) {
  const Json list = Json::parse(text);
  std::vector<Outcome> outcomes;
  for (const Json& outcome : list.elements()) outcomes.push_back(outcome_from(outcome));
  return outcomes;
}

void rank(Ranking& ranking, bool by_energy) {
  std::ranges::sort(ranking.entries, {}, [&](const Entry& entry) {
    const Outcome& outcome = entry.outcome;
    return std::tuple<bool, double, double, const Point&>(
        !outcome.is_predicted(), by_energy ? outcome.energy_uj : 0, outcome.time_us, entry.point);
  });
  std::vector<std::pair<Outcome, Measured>> pairs;
  for (const Entry& entry : ranking.entries) {
    if (entry.measured) pairs.emplace_back(entry.outcome, *entry.measured);
  }
  ranking.score = score(std::move(pairs));
}

}  // namespace

Result plan(const Spec& spec, const Options& options) {
  Result result;
  std::vector<model::Device> devices;
  std::vector<Sampler> samplers;
  for (const Gpu& gpu : options.gpus) {
    devices.push_back(gpu.device);
    samplers.emplace_back(spec, options.sample, options.seed);
    result.rankings.push_back({gpu.device});
  }
  std::optional<Measurements> measured;
  if (options.measured) {
    measured = parse_measurements(read_text_file(options.measured->path), *options.measured, spec,
                                  devices);
    result.notes = measured->notes;
  }
  for_each_point(spec, [&](const Point& point) {
    ++result.space_size;
    for (std::size_t gpu = 0; gpu < devices.size(); ++gpu) {
      if (measured && !measured->by_gpu[gpu].contains(point)) continue;
      ++result.rankings[gpu].candidates;
      samplers[gpu].offer(point);
    }
  });
  if (result.space_size == 0) {
    throw InputError({spec.path.string(), 1}, "no configuration meets the restrictions",
                     "loosen them, or give the parameters other values");
  }
  for (std::size_t gpu = 0; gpu < devices.size(); ++gpu) {
    Ranking& ranking = result.rankings[gpu];
    for (const Point& point : samplers[gpu].sample()) {
      ranking.entries.push_back(
          {point, {}, measured ? std::optional(measured->by_gpu[gpu].at(point)) : std::nullopt});
    }
    const std::size_t excluded = measured ? measured->by_gpu[gpu].size() - ranking.candidates : 0;
    if (excluded == 0) continue;
    result.notes.push_back(fmt::format("{}: the restrictions rule out {}", ranking.gpu.name,
                                       counted(excluded, "measured configuration")));
    if (ranking.candidates == 0) {
      throw InputError({options.measured->path.string(), 1}, result.notes.back(), "loosen them");
    }
  }
  return result;
}

Result run(const Spec& spec, const Options& options, Result planned, jobs::Ranks& ranks,
           const std::function<void(const Progress&)>& progress) {
  // A missing tool is no fault of any one configuration.
  using toolchain::Tool;
  if (toolchain::is_cuda_source(spec.source)) require_tool(Tool::nvcc);
  for (const Tool tool : {Tool::ptxas, Tool::nvdisasm}) require_tool(tool);

  if (const auto& folder = options.evaluation.profile_folder; !folder.empty()) {
    std::filesystem::create_directories(folder);
  }

  const std::vector<Job> jobs = jobs_of(options, planned);
  const auto work = [&](std::size_t index) {
    Json list = Json::array();
    for (const Outcome& outcome :
         evaluate(spec, jobs[index].point, jobs[index].gpus, options.evaluation)) {
      list.push_back(to_json(outcome));
    }
    return list.dump(false);
  };
  std::size_t finished = 0;
  const auto tell = [&](std::size_t index, const std::string& text) {
    progress({++finished, jobs.size(), jobs[index].point, outcomes_from(text)});
  };
  const std::vector<std::string> texts =
      ranks.map(jobs.size(), options.threads, work, tell, subject_of(spec, options, jobs));
  for (std::size_t index = 0; index < jobs.size(); ++index) {
    std::vector<Outcome> outcomes = outcomes_from(texts[index]);
    for (std::size_t i = 0; i < outcomes.size(); ++i) {
      jobs[index].entries.at(i)->outcome = std::move(outcomes[i]);
    }
  }
  for (Ranking& ranking : planned.rankings) rank(ranking, options.by_energy);
  return planned;
}

}  // namespace lanewise::sweep
