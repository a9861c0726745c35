// All that `lanewise similar` finds out about a corpus, ready to be shown.
#pragma once

#include <optional>
#include <vector>

#include "similarity/clustering.hpp"
#include "similarity/corpus.hpp"
#include "similarity/index.hpp"
#include "similarity/matching.hpp"

namespace lanewise::similarity {

// All pairs of more kernels would take gigabytes to write. An index has no such limit.
inline constexpr std::size_t kMaxKernels = 6000;

struct ComparisonOptions {
  Measure measure = Measure::dataflow;
  // Where to cut the dendrogram. With neither, halfway to 1, or to its top if distances have no
  // end.
  std::optional<std::uint32_t> clusters;
  std::optional<double> threshold;
  bool match = false;  // two kernels alone are matched in any case
  double min_score = kDefaultMinScore;
  unsigned threads = 0;  // 0 for one on each core
};

struct KernelMatch {
  std::uint32_t first = 0;
  std::uint32_t second = 0;
  FamilyDistances families{};
  std::vector<RegionMatch> regions;
  bool skipped = false;  // the regions passed a limit, which Corpus::skipped names
};

struct Comparison {
  Measure measure = Measure::dataflow;
  Corpus corpus;
  DistanceMatrix distances;
  // For each kernel, the nearest from another file or architecture; or, if all come from one, the
  // nearest other. Empty if there is only one kernel.
  std::vector<std::uint32_t> nearest;
  Dendrogram dendrogram;
  double cut_height = 0;
  // Those that executed most first, if all kernels are profiled; otherwise the largest.
  std::vector<Cluster> clusters;
  std::vector<double> cluster_shares;  // of warp instructions; empty unless all are profiled
  std::vector<KernelMatch> matches;    // of the first file's kernels with their nearest
};

// The corpus has at least one kernel, and with `match` their bodies.
Comparison compare(Corpus corpus, const ComparisonOptions& options);

struct Search {
  Measure measure = Measure::dataflow;
  Corpus corpus;
  std::string index_file;
  std::size_t index_size = 0;
  std::vector<std::vector<Neighbour>> neighbours;  // for each kernel of the corpus
};

}  // namespace lanewise::similarity
