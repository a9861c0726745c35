// A linear program in unknowns that are 0 or more, solved by COIN-OR's Clp.
#pragma once

#include <map>
#include <utility>
#include <vector>

namespace lanewise::model {

class LinearProgram {
 public:
  using Terms = std::vector<std::pair<int, double>>;  // an unknown and its factor

  // Unknowns are numbered from 0. `cost` is its factor in the sum to minimise, and 0 or more.
  int add_unknown(double cost);

  void require(const Terms& terms, double sum);

  // The requirements must have a solution.
  std::vector<double> minimize() const;

 private:
  std::vector<double> costs_;
  std::vector<std::map<int, double>> columns_;  // each unknown's factors, by requirement
  std::vector<double> sums_;
};

}  // namespace lanewise::model
