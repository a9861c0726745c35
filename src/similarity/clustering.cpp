#include "similarity/clustering.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

namespace lanewise::similarity {
namespace {

// Merges as pairs of rows: the two clusters go on in the row of the first.
Dendrogram merge_rows(DistanceMatrix& distances) {
  std::vector<std::uint32_t> active(distances.size());
  std::iota(active.begin(), active.end(), 0U);
  std::vector<double> sizes(distances.size(), 1);
  std::vector<double> heights(distances.size());
  std::vector<std::uint32_t> chain;
  Dendrogram merges;
  while (active.size() > 1) {
    if (chain.empty()) chain.push_back(active.front());
    const std::uint32_t last = chain.back();
    // A tie goes to the link before, or the chain could go round for ever.
    const std::uint32_t before = chain.size() > 1 ? chain[chain.size() - 2] : last;
    std::uint32_t nearest = before != last ? before : active[active[0] == last ? 1 : 0];
    for (const std::uint32_t other : active) {
      if (other != last && distances.at(last, other) < distances.at(last, nearest)) nearest = other;
    }
    if (nearest != before) {
      chain.push_back(nearest);
      continue;
    }
    chain.resize(chain.size() - 2);
    const std::uint32_t kept = std::min(last, nearest);
    const std::uint32_t gone = std::max(last, nearest);
    heights[kept] = std::max({distances.at(kept, gone), heights[kept], heights[gone]});
    merges.push_back({kept, gone, heights[kept]});
    std::erase(active, gone);
    for (const std::uint32_t other : active) {
      if (other == kept) continue;
      distances.set(
          kept, other,
          (sizes[kept] * distances.at(kept, other) + sizes[gone] * distances.at(gone, other)) /
              (sizes[kept] + sizes[gone]));
    }
    sizes[kept] += sizes[gone];
  }
  return merges;
}

std::vector<std::uint32_t> leaves_under(const Dendrogram& dendrogram, std::uint32_t root) {
  const std::size_t kernels = dendrogram.size() + 1;
  std::vector<std::uint32_t> leaves;
  for (std::vector<std::uint32_t> stack{root}; !stack.empty();) {
    const std::uint32_t node = stack.back();
    stack.pop_back();
    if (node < kernels) {
      leaves.push_back(node);
    } else {
      stack.push_back(dendrogram[node - kernels].right);
      stack.push_back(dendrogram[node - kernels].left);
    }
  }
  return leaves;
}

Cluster make_cluster(std::vector<std::uint32_t> members, const DistanceMatrix& distances) {
  std::ranges::sort(members);
  Cluster cluster{std::move(members)};
  double least = std::numeric_limits<double>::infinity();
  for (const std::uint32_t candidate : cluster.members) {
    double total = 0;
    double radius = 0;
    for (const std::uint32_t member : cluster.members) {
      total += distances.at(candidate, member);
      radius = std::max(radius, distances.at(candidate, member));
    }
    if (total >= least) continue;
    least = total;
    cluster.representative = candidate;
    cluster.radius = radius;
  }
  return cluster;
}

}  // namespace

Dendrogram build_dendrogram(DistanceMatrix distances) {
  Dendrogram merges = merge_rows(distances);
  std::ranges::stable_sort(merges, {}, &Merge::height);
  std::vector<std::uint32_t> node_of_row(distances.size());
  std::iota(node_of_row.begin(), node_of_row.end(), 0U);
  auto next_node = static_cast<std::uint32_t>(distances.size());
  for (Merge& merge : merges) {
    merge.right = node_of_row[merge.right];
    merge.left = std::exchange(node_of_row[merge.left], next_node++);
  }
  return merges;
}

std::vector<std::uint32_t> leaf_order(const Dendrogram& dendrogram) {
  return leaves_under(dendrogram, 2 * dendrogram.size());
}

std::size_t clusters_at(const Dendrogram& dendrogram, double height) {
  // Distances are kept as floats.
  const double limit = static_cast<float>(height);
  return 1 + (dendrogram.end() - std::ranges::upper_bound(dendrogram, limit, {}, &Merge::height));
}

std::vector<Cluster> cut(const Dendrogram& dendrogram, const DistanceMatrix& distances,
                         std::size_t count) {
  const std::size_t kernels = distances.size();
  const std::size_t merges = kernels - std::clamp<std::size_t>(count, 1, kernels);
  std::vector<bool> merged(kernels + merges);
  for (const Merge& merge : std::span(dendrogram).first(merges)) {
    merged[merge.left] = true;
    merged[merge.right] = true;
  }
  std::vector<Cluster> clusters;
  for (std::uint32_t node = 0; node < merged.size(); ++node) {
    if (!merged[node]) clusters.push_back(make_cluster(leaves_under(dendrogram, node), distances));
  }
  std::ranges::sort(clusters, {}, [](const Cluster& cluster) {
    return std::pair(-std::ssize(cluster.members), cluster.members.front());
  });
  return clusters;
}

}  // namespace lanewise::similarity
