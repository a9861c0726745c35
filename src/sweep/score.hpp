// How well predictions agree with measurements.
#pragma once

#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "sweep/measurements.hpp"
#include "sweep/outcome.hpp"

namespace lanewise::sweep {

// How many of the top-ranked configurations a user is taken to try on the GPU.
inline constexpr std::size_t kShortlist = 5;

// An error is |predicted - measured| / measured.
struct Score {
  std::size_t count = 0;
  std::optional<double> rank_correlation;
  double mean_error = 0;
  double median_error = 0;
  double bias = 1;                     // the geometric mean of predicted / measured
  double mean_error_without_bias = 0;  // which is what an unknown clock leaves to judge by
  // How much slower the fastest of the shortlist measured than the fastest of all, those without a
  // prediction included.
  double shortlist_loss = 0;

  // Where those were measured.
  std::optional<double> energy_mean_error;
  std::optional<double> instructions_median_error;
  std::optional<double> registers_equal;  // a share
};

// Nothing if none was predicted. Of equal predictions, the earlier ranks first.
std::optional<Score> score(std::vector<std::pair<Outcome, Measured>> pairs);

}  // namespace lanewise::sweep
