// The views of a comparison that other programs read: JSON and CSV.
#include <fmt/core.h>

#include <cmath>

#include "report/csv.hpp"
#include "report/document.hpp"
#include "report/similarity.hpp"
#include "support/demangle.hpp"

namespace lanewise::report {
namespace {

using similarity::Comparison;
using similarity::Identity;
using similarity::Kernel;

// Distances are floats, whose further digits would be noise.
double rounded(double value) { return std::round(value * 1e6) / 1e6; }

const char* code_name_of(const Identity& identity) { return identity.is_sass ? "sass" : "ptx"; }

const char* frequencies_of(const Identity& identity) {
  return identity.profiled ? "profiled" : "static";
}

Json identity_json(const Identity& identity) {
  Json entry = named_kernel(identity.name);
  entry["file"] = identity.file;
  entry["code"] = code_name_of(identity);
  entry["architecture"] = identity.architecture;
  entry["frequencies"] = frequencies_of(identity);
  entry["instructions"] = identity.instructions;
  return entry;
}

Json kernel_json(const Kernel& kernel) {
  constexpr std::array<const char*, similarity::kCategories> kNames{"floating_point", "integer",
                                                                    "memory", "control", "other"};
  Json entry = identity_json(kernel.identity);
  for (std::size_t category = 0; category < kNames.size(); ++category) {
    entry["mix"][kNames[category]] = rounded(kernel.executed_mix[category]);
  }
  return entry;
}

Json start_document(similarity::Measure measure, const similarity::Corpus& corpus) {
  const auto entry = [](const InputError& error) {
    return Json::object({{"place", to_string(error.where())}, {"cause", error.cause()}});
  };
  return new_document({{"measure", name_of(measure)},
                       {"kernels", Json::array()},
                       {"skipped", array_of(corpus.skipped, entry)}});
}

Json side_json(const similarity::MatchedRegion& side, const Kernel& kernel) {
  const auto label = [&](graph::Node block) { return kernel.body.blocks[block].label; };
  const bool has_lines = !side.lines.file.empty();
  return Json::object({{"file", text_or_null(side.lines.file)},
                       {"first_line", has_lines ? Json(side.lines.first) : Json()},
                       {"last_line", has_lines ? Json(side.lines.last) : Json()},
                       {"share", rounded(side.share)},
                       {"loop_depth", side.region.loop_depth},
                       {"blocks", array_of(side.region.blocks, label)}});
}

Json match_json(const Comparison& comparison, const similarity::KernelMatch& match) {
  const Kernel& first = comparison.corpus.kernels[match.first];
  const Kernel& second = comparison.corpus.kernels[match.second];
  Json entry =
      Json::object({{"first", match.first}, {"second", match.second}, {"regions", Json::array()}});
  for (std::size_t family = 0; family < similarity::kFamilies; ++family) {
    entry["families"][name_of(static_cast<similarity::Family>(family))] =
        rounded(match.families[family]);
  }
  for (const similarity::RegionMatch& region : match.regions) {
    Json mapping = Json::array();
    for (const similarity::BlockPair& pair : region.blocks) {
      mapping.push_back(Json::object({{"first", first.body.blocks[pair.first].label},
                                      {"second", second.body.blocks[pair.second].label},
                                      {"score", rounded(pair.score)}}));
    }
    entry["regions"].push_back(Json::object({{"kind", name_of(region.first.region.kind)},
                                             {"score", rounded(region.score)},
                                             {"first", side_json(region.first, first)},
                                             {"second", side_json(region.second, second)},
                                             {"mapping", std::move(mapping)}}));
  }
  return entry;
}

Json clusters_json(const Comparison& comparison) {
  Json clusters = Json::array();
  for (std::size_t index = 0; index < comparison.clusters.size(); ++index) {
    const similarity::Cluster& cluster = comparison.clusters[index];
    const std::vector<double>& shares = comparison.cluster_shares;
    clusters.push_back(
        Json::object({{"members", cluster.members},
                      {"representative", cluster.representative},
                      {"radius", rounded(cluster.radius)},
                      {"share", shares.empty() ? Json() : Json(rounded(shares[index]))}}));
  }
  return clusters;
}

}  // namespace

std::vector<std::size_t> cluster_of_each(const Comparison& comparison) {
  std::vector<std::size_t> positions(comparison.distances.size());
  for (std::size_t index = 0; index < comparison.clusters.size(); ++index) {
    for (const std::uint32_t member : comparison.clusters[index].members) positions[member] = index;
  }
  return positions;
}

Json comparison_document(const Comparison& comparison) {
  Json document = start_document(comparison.measure, comparison.corpus);
  const std::size_t count = comparison.distances.size();
  for (std::size_t row = 0; row < count; ++row) {
    Json entry = kernel_json(comparison.corpus.kernels[row]);
    entry["nearest"] = comparison.nearest.empty() ? Json() : Json(comparison.nearest[row]);
    document["kernels"].push_back(std::move(entry));
    Json::Array distances;
    distances.reserve(count);
    for (std::size_t column = 0; column < count; ++column) {
      distances.emplace_back(rounded(comparison.distances.at(row, column)));
    }
    document["distances"].push_back(Json::array(std::move(distances)));
  }
  document["cut_height"] = rounded(comparison.cut_height);
  document["clusters"] = clusters_json(comparison);
  document["dendrogram"] = Json::array();
  for (const similarity::Merge& merge : comparison.dendrogram) {
    document["dendrogram"].push_back(Json::array({merge.left, merge.right, rounded(merge.height)}));
  }
  document["matches"] =
      array_of(comparison.matches, [&](auto& match) { return match_json(comparison, match); });
  return document;
}

Json search_document(const similarity::Search& search) {
  Json document = start_document(search.measure, search.corpus);
  document["index"] = Json::object({{"file", search.index_file}, {"kernels", search.index_size}});
  for (std::size_t kernel = 0; kernel < search.neighbours.size(); ++kernel) {
    Json entry = kernel_json(search.corpus.kernels[kernel]);
    entry["neighbours"] = Json::array();
    for (const similarity::Neighbour& neighbour : search.neighbours[kernel]) {
      Json found = identity_json(neighbour.identity);
      found["distance"] = rounded(neighbour.distance);
      entry["neighbours"].push_back(std::move(found));
    }
    document["kernels"].push_back(std::move(entry));
  }
  return document;
}

std::string comparison_csv(const Comparison& comparison) {
  const std::size_t count = comparison.distances.size();
  const std::vector<std::size_t> clusters = cluster_of_each(comparison);
  std::string text =
      "kernel,file,name,demangled,code,architecture,frequencies,cluster,representative";
  for (std::size_t column = 0; column < count; ++column) text += fmt::format(",{}", column);
  for (std::size_t row = 0; row < count; ++row) {
    const Identity& identity = comparison.corpus.kernels[row].identity;
    text += fmt::format("\n{},{},{},{},{},{},{},{},{}", row, csv_field(identity.file),
                        csv_field(identity.name), csv_field(demangle(identity.name)),
                        code_name_of(identity), identity.architecture, frequencies_of(identity),
                        clusters[row] + 1, comparison.clusters[clusters[row]].representative);
    for (std::size_t column = 0; column < count; ++column) {
      text += fmt::format(",{}", rounded(comparison.distances.at(row, column)));
    }
  }
  return text + '\n';
}

}  // namespace lanewise::report
