// One kernel's source, PTX, SASS and blocks for the page of a profile, tied to each other by their
// positions. assets/profile/document.d.ts gives the form, as Profile.Code.
#pragma once

#include "graph/graph.hpp"
#include "model/prediction.hpp"
#include "profile/sources.hpp"
#include "profile/summary.hpp"
#include "support/json.hpp"

namespace lanewise::report {

struct KernelCode {
  Json part;           // all but its "layout"
  graph::Graph edges;  // between the blocks that ran, with calls
};

// Without a prediction there is no SASS.
KernelCode kernel_code(const profile::Profile& profile, const profile::KernelProfile& kernel,
                       const profile::KernelSummary& summary,
                       const std::optional<model::Prediction>& prediction,
                       profile::SourceText& source);

// The few metrics that the page shows for a kernel, a line or a block: Profile.Counts.
Json page_counts(const profile::Metrics& metrics);

}  // namespace lanewise::report
