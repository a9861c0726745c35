#include "sweep/score.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include "sweep/statistics.hpp"

namespace lanewise::sweep {
namespace {

using Pair = std::pair<Outcome, Measured>;

double error(double predicted, double measured) { return std::abs(predicted / measured - 1); }

double fastest_measured(std::span<const Pair> pairs) {
  const auto time = [](const Pair& pair) { return pair.second.time_us; };
  return time(*std::ranges::min_element(pairs, {}, time));
}

}  // namespace

std::optional<Score> score(std::vector<Pair> pairs) {
  const auto is_predicted = [](const Pair& pair) { return pair.first.is_predicted(); };
  if (std::ranges::none_of(pairs, is_predicted)) return std::nullopt;
  const double best = fastest_measured(pairs);
  std::erase_if(pairs, std::not_fn(is_predicted));
  std::ranges::stable_sort(pairs, {}, [](const Pair& pair) { return pair.first.time_us; });

  std::vector<double> predicted, measured, errors, log_ratios, energy, instructions, registers;
  for (const auto& [ours, real] : pairs) {
    predicted.push_back(ours.time_us);
    measured.push_back(real.time_us);
    errors.push_back(error(ours.time_us, real.time_us));
    log_ratios.push_back(std::log(ours.time_us / real.time_us));
    if (real.energy_uj) energy.push_back(error(ours.energy_uj, *real.energy_uj));
    if (real.machine_instructions) {
      instructions.push_back(error(ours.machine_instructions, *real.machine_instructions));
    }
    if (real.registers) registers.push_back(ours.registers == *real.registers ? 1 : 0);
  }
  Score result{pairs.size(), rank_correlation(predicted, measured), mean(errors), median(errors),
               std::exp(mean(log_ratios))};
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    errors[i] = error(predicted[i] / result.bias, measured[i]);
  }
  result.mean_error_without_bias = mean(errors);
  result.shortlist_loss =
      fastest_measured(std::span(pairs).first(std::min(kShortlist, pairs.size()))) / best - 1;
  if (!energy.empty()) result.energy_mean_error = mean(energy);
  if (!instructions.empty()) result.instructions_median_error = median(instructions);
  if (!registers.empty()) result.registers_equal = mean(registers);
  return result;
}

}  // namespace lanewise::sweep
