// A sweep's rankings for the terminal, as JSON and as CSV.
#pragma once

#include <cstdint>
#include <string>

#include "report/terminal.hpp"
#include "support/json.hpp"
#include "sweep/sweep.hpp"

namespace lanewise::report {

struct Sweep {
  const sweep::Spec& spec;
  const sweep::Options& options;
  const sweep::Result& result;
};

// The `top` best of each GPU, or with 0 all.
std::string sweep_text(const Sweep& sweep, const Terminal& terminal, std::uint64_t top);

Json sweep_document(const Sweep& sweep);

// A row for each configuration and GPU.
std::string sweep_csv(const Sweep& sweep);

// "ROWS=8 PADDING=1": the parameters that have more than one value.
std::string configuration_name(const sweep::Spec& spec, const sweep::Point& point);

// What became of a configuration without a prediction, in a line: "does not compile: a.cu(3): ...".
std::string rejection(const sweep::Outcome& outcome);

}  // namespace lanewise::report
