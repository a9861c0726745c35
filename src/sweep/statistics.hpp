// The statistics by which predictions are scored.
#pragma once

#include <optional>
#include <vector>

namespace lanewise::sweep {

// Neither takes an empty list.
double mean(const std::vector<double>& values);
double median(std::vector<double> values);

// Spearman's, in which equal values share the mean of their ranks. There is none if either list is
// all one value.
std::optional<double> rank_correlation(const std::vector<double>& a, const std::vector<double>& b);

}  // namespace lanewise::sweep
