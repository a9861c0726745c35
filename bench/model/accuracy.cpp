// Scores the time model against measurements, beside its baselines and with each kernel left out of
// the fit. docs/accuracy.md has the results.
//
//   model_bench KERNEL=FILE.json[@MHZ]...
//
// A file is from `lanewise sweep --measured --save-profiles --json`, or from profile_programs.py.
// Files with the same KERNEL are left out of the fit together. Each case is listed on stderr.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <span>

#include "jobs/parallel.hpp"
#include "model/demand.hpp"
#include "model/predict.hpp"
#include "profile/profile_file.hpp"
#include "support/file.hpp"
#include "support/json.hpp"
#include "sweep/score.hpp"

namespace lanewise {
namespace {

struct Constants {
  double overlap;
  double block_cycles;
};

std::vector<Constants> candidates() {
  std::vector<Constants> all;
  for (const double overlap : {2, 3, 4, 6}) {
    for (const double block_cycles : {100, 300, 900}) all.push_back({overlap, block_cycles});
  }
  return all;
}

// A configuration, or a program with all its measured kernels.
struct Case {
  std::string name;
  std::vector<std::string> profiles;
  sweep::Measured measured;
  double instructions = 0;
  std::string bounds;
  // By each method with the device's own constants, then by the full model with each candidate.
  std::vector<double> times_us;
};

constexpr std::size_t kFirstCandidate = model::kMethodNames.size();

struct Set {
  std::string kernel;
  std::string name;
  model::Device device;
  std::optional<double> clock_mhz;
  std::vector<Case> cases;
};

std::vector<Case> read_cases(const Json& ranking) {
  std::vector<Case> cases;
  for (const Json& entry : ranking.at("configurations").elements()) {
    const std::string& profile = entry.at("profile").string();
    const Json* program = entry.find("program");
    const std::string name = program != nullptr ? program->string() : profile;
    if (cases.empty() || cases.back().name != name) cases.push_back({name});
    Case& one = cases.back();
    one.profiles.push_back(profile);
    one.measured.time_us += entry.at("measured").at("time_us").number();
    const Json* instructions = entry.at("measured").find("machine_instructions");
    if (instructions != nullptr && !instructions->is_null())
      one.measured.machine_instructions = instructions->number();
  }
  return cases;
}

void read_sets(const std::string& argument, std::vector<Set>& sets) {
  const std::size_t equals = argument.find('=');
  const std::size_t at = argument.rfind('@');
  if (equals == std::string::npos) throw std::runtime_error(argument + ": expected KERNEL=FILE");
  const std::filesystem::path file = argument.substr(equals + 1, at - equals - 1);
  std::optional<double> clock_mhz;
  if (at != std::string::npos) clock_mhz = std::stod(argument.substr(at + 1));
  const Json document = Json::parse(read_file(file));
  for (const Json& ranking : document.at("rankings").elements()) {
    sets.push_back({argument.substr(0, equals), file.stem().string(),
                    model::find_device(ranking.at("gpu").string()), clock_mhz,
                    read_cases(ranking)});
  }
}

void price(const Set& set, Case& one) {
  const std::vector<Constants> all = candidates();
  one.times_us.assign(kFirstCandidate + all.size(), 0);
  for (const std::string& path : one.profiles) {
    const profile::Profile profile = profile::read_profile(path);
    const profile::KernelProfile& kernel = profile.kernels.at(0);
    model::Device device = set.device;
    const model::Subject subject(device, profile.module_of(kernel), kernel);
    for (std::size_t method = 0; method < kFirstCandidate; ++method) {
      const model::Prediction prediction =
          predict(subject, {static_cast<model::Method>(method), set.clock_mhz});
      one.times_us[method] += prediction.time_us;
      if (prediction.method != model::Method::full) continue;
      one.instructions += prediction.machine_instructions;
      one.bounds += fmt::format(" {}", name_of(prediction.bound));
    }
    for (std::size_t i = 0; i < all.size(); ++i) {
      device.rates.overlap = all[i].overlap;
      device.rates.block_cycles = all[i].block_cycles;
      one.times_us[kFirstCandidate + i] += predict(subject, {.clock_mhz = set.clock_mhz}).time_us;
    }
  }
}

// The candidate with the least mean of |log(predicted / measured)|, each kernel weighing the same.
std::size_t fit(const std::vector<Set>& sets, std::string_view left_out) {
  std::map<std::string, double> sizes;
  for (const Set& set : sets) sizes[set.kernel] += set.cases.size();
  std::vector<double> losses(candidates().size());
  for (const Set& set : sets) {
    if (set.kernel == left_out) continue;
    for (const Case& one : set.cases) {
      for (std::size_t i = 0; i < losses.size(); ++i) {
        losses[i] += std::abs(std::log(one.times_us[kFirstCandidate + i] / one.measured.time_us)) /
                     sizes[set.kernel];
      }
    }
  }
  return std::ranges::min_element(losses) - losses.begin();
}

void print_row(const Set& set, std::string_view model, std::size_t column) {
  std::vector<std::pair<sweep::Outcome, sweep::Measured>> pairs;
  pairs.reserve(set.cases.size());
  for (const Case& one : set.cases) {
    pairs.emplace_back(
        sweep::Outcome{.time_us = one.times_us[column], .machine_instructions = one.instructions},
        one.measured);
  }
  const std::optional<sweep::Score> score = sweep::score(pairs);
  if (!score) return;
  const auto percent = [](std::optional<double> share) {
    return share ? fmt::format("{:.1f}%", 100 * *share) : "";
  };
  fmt::print("| {} | {} | {} | {} | {:.3f} | {} | {} | {:.2f} | {} | {} |\n", set.name,
             set.device.name, model, score->count, score->rank_correlation.value_or(0),
             percent(score->mean_error), percent(score->median_error), score->bias,
             percent(score->shortlist_loss), percent(score->instructions_median_error));
}

void run(std::span<char*> arguments) {
  std::vector<Set> sets;
  for (const char* argument : arguments) read_sets(argument, sets);
  for (Set& set : sets) {
    jobs::for_each_index(set.cases.size(), 0, [&](std::size_t i) { price(set, set.cases[i]); });
    for (const Case& one : set.cases) {
      fmt::print(stderr, "{} {} {} measured {:.1f} us, ratio {:.2f},{}\n", set.name,
                 set.device.name, one.name, one.measured.time_us,
                 one.times_us[0] / one.measured.time_us, one.bounds);
    }
  }
  const std::vector<Constants> all = candidates();
  const Constants best = all[fit(sets, "")];
  fmt::print("Fitted to all: overlap {}, block_cycles {}\n\n", best.overlap, best.block_cycles);
  fmt::print(
      "| set | GPU | model | cases | rank correlation | mean error | median error | bias "
      "| best of 5 | instructions |\n");
  for (const Set& set : sets) {
    for (std::size_t method = 0; method < kFirstCandidate; ++method)
      print_row(set, model::kMethodNames.at(method), method);
    if (std::ranges::all_of(sets, [&](const Set& other) { return other.kernel == set.kernel; }))
      continue;
    const std::size_t fitted = fit(sets, set.kernel);
    print_row(set, fmt::format("left out ({}, {})", all[fitted].overlap, all[fitted].block_cycles),
              kFirstCandidate + fitted);
  }
}

}  // namespace
}  // namespace lanewise

int main(int argc, char** argv) {
  try {
    if (argc < 2) throw std::runtime_error("usage: model_bench KERNEL=FILE.json[@MHZ]...");
    lanewise::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}
