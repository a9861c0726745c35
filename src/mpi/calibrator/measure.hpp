// The measuring program of `lanewise mpi calibrate`. Rank 0 prints lines of "name x value", in
// seconds and bytes. Figures are medians, since a prediction is of a usual run and not a lucky one.
#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

namespace lanewise::mpi::calibrator {

struct Effort {
  int rounds;              // times that each figure is sampled, spread over the run
  double sample_seconds;   // the least that a sample lasts
  std::size_t most_bytes;  // the largest working set
};

void print(const std::string& name, double x, double value);

inline double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// With `everything` false, only what depends on how many cores are busy.
void measure_core(const Effort& effort, bool everything);
void measure_memory(const Effort& effort, bool everything);
void measure_link(const Effort& effort);
void measure_collectives(const Effort& effort);

// The seconds of one call of `work`, which all ranks run at once; the slowest rank's.
double sample(const Effort& effort, const std::function<void()>& work);

}  // namespace lanewise::mpi::calibrator
