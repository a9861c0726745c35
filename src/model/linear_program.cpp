#include "model/linear_program.hpp"

#include <Clp_C_Interface.h>

#include <memory>

#include "support/error.hpp"

namespace lanewise::model {

int LinearProgram::add_unknown(double cost) {
  costs_.push_back(cost);
  columns_.emplace_back();
  return static_cast<int>(costs_.size()) - 1;
}

void LinearProgram::require(const Terms& terms, double sum) {
  for (const auto& [unknown, factor] : terms) columns_[unknown][sums_.size()] += factor;
  sums_.push_back(sum);
}

std::vector<double> LinearProgram::minimize() const {
  std::vector<CoinBigIndex> starts{0};
  std::vector<int> rows;
  std::vector<double> factors;
  for (const std::map<int, double>& column : columns_) {
    for (const auto& [row, factor] : column) {
      if (factor == 0) continue;
      rows.push_back(row);
      factors.push_back(factor);
    }
    starts.push_back(rows.size());
  }
  // Threads need no lock: in these calls, models share only a counter that CoinUtils keeps for
  // debugging. Clp_initialSolve is different, since it sets a signal handler.
  const std::unique_ptr<Clp_Simplex, decltype(&Clp_deleteModel)> model(Clp_newModel(),
                                                                       Clp_deleteModel);
  Clp_setLogLevel(model.get(), 0);
  Clp_loadProblem(model.get(), costs_.size(), sums_.size(), starts.data(), rows.data(),
                  factors.data(), nullptr, nullptr, costs_.data(), sums_.data(), sums_.data());
  Clp_setDualTolerance(model.get(), 1e-9);
  Clp_dual(model.get(), 0);
  if (Clp_isProvenOptimal(model.get()) == 0) Clp_primal(model.get(), 0);
  if (Clp_primalFeasible(model.get()) == 0) throw InternalError("a linear program has no solution");
  const double* solution = Clp_getColSolution(model.get());
  return {solution, solution + costs_.size()};
}

}  // namespace lanewise::model
