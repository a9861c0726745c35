#include "similarity/comparison.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "jobs/parallel.hpp"
#include "support/text.hpp"

namespace lanewise::similarity {
namespace {

std::vector<std::uint32_t> find_nearest(const DistanceMatrix& distances,
                                        const std::vector<std::size_t>& builds) {
  if (distances.size() < 2) return {};
  const bool one_build = builds.front() == builds.back();
  std::vector<std::uint32_t> nearest;
  for (std::uint32_t kernel = 0; kernel < distances.size(); ++kernel) {
    std::uint32_t best = kernel;
    for (std::uint32_t other = 0; other < distances.size(); ++other) {
      if (other == kernel || (!one_build && builds[other] == builds[kernel])) continue;
      if (best == kernel || distances.at(kernel, other) < distances.at(kernel, best)) best = other;
    }
    nearest.push_back(best);
  }
  return nearest;
}

void cut_into_clusters(Comparison& result, const ComparisonOptions& options) {
  const Dendrogram& tree = result.dendrogram;
  const double top = is_bounded(result.measure) || tree.empty() ? 1 : tree.back().height;
  result.cut_height = options.threshold.value_or(top / 2);
  result.clusters =
      cut(tree, result.distances,
          options.clusters ? *options.clusters : clusters_at(tree, result.cut_height));
  if (options.clusters) {
    const std::size_t merges = result.distances.size() - result.clusters.size();
    result.cut_height = merges == 0 ? 0 : tree[merges - 1].height;
  }
}

void rank_by_share(Comparison& result) {
  const std::vector<Kernel>& kernels = result.corpus.kernels;
  double total = 0;
  for (const Kernel& kernel : kernels) {
    if (!kernel.identity.profiled) return;
    total += kernel.warp_instructions;
  }
  const auto share_of = [&](const Cluster& cluster) {
    double sum = 0;
    for (const std::uint32_t member : cluster.members) sum += kernels[member].warp_instructions;
    return sum / std::max(total, 1.0);
  };
  std::ranges::stable_sort(result.clusters, std::greater(), share_of);
  std::ranges::transform(result.clusters, std::back_inserter(result.cluster_shares), share_of);
}

void match_with_nearest(Comparison& result, const std::vector<std::size_t>& builds,
                        double min_score, unsigned threads) {
  for (std::uint32_t kernel = 0; kernel < result.nearest.size(); ++kernel) {
    const std::uint32_t other = result.nearest[kernel];
    const bool listed =
        other < kernel && builds[other] == builds[0] && result.nearest[other] == kernel;
    if (builds[kernel] == builds[0] && !listed) result.matches.push_back({kernel, other});
  }
  std::vector<std::optional<InputError>> failures(result.matches.size());
  jobs::for_each_index(result.matches.size(), threads, [&](std::size_t index) {
    KernelMatch& match = result.matches[index];
    const Kernel& first = result.corpus.kernels[match.first];
    const Kernel& second = result.corpus.kernels[match.second];
    match.families = FeatureProbe(first.signature.features).distances(second.signature.features);
    try {
      match.regions = match_regions(first.body, second.body, min_score);
    } catch (const InputError& error) {
      match.skipped = true;
      failures[index].emplace(
          Location{first.identity.file},
          fmt::format("the parts of {}: {}", first.identity.name, error.cause()));
    }
  });
  for (const std::optional<InputError>& failure : failures) {
    if (failure) result.corpus.skipped.push_back(*failure);
  }
}

}  // namespace

Comparison compare(Corpus corpus, const ComparisonOptions& options) {
  const std::size_t count = corpus.kernels.size();
  if (count > kMaxKernels) {
    throw InputError({},
                     fmt::format("{} kernels are too many to compare pair by pair: the limit is {}",
                                 with_commas(count), with_commas(kMaxKernels)),
                     "choose some with --kernel, or save them with --save-index and search that");
  }
  Comparison result{options.measure, std::move(corpus)};
  std::vector<std::size_t>& builds = result.corpus.builds;
  builds.resize(count);
  result.distances = all_pairs(options.measure, result.corpus.kernels, options.threads);
  result.nearest = find_nearest(result.distances, builds);
  result.dendrogram = build_dendrogram(result.distances);
  cut_into_clusters(result, options);
  rank_by_share(result);
  if (options.match || count == 2)
    match_with_nearest(result, builds, options.min_score, options.threads);
  return result;
}

}  // namespace lanewise::similarity
