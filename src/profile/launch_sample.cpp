#include "profile/launch_sample.hpp"

#include <array>
#include <bit>

#include "profile/profile_json.hpp"

namespace lanewise::profile {
namespace {

constexpr std::size_t kBuckets = 65;

// A site's counts in the file's order.
template <class Site>
auto site_fields_of(Site& site) {
  return std::array{&site.requests,      &site.sectors, &site.lines, &site.replays,
                    &site.first_touches, &site.common,  &site.cold};
}

void require(bool fits) {
  if (!fits) throw JsonError("a launch's sample does not fit the PTX");
}

std::vector<std::uint64_t> counts_from(const Json& json) {
  std::vector<std::uint64_t> counts;
  for (const Json& element : json.elements()) counts.push_back(element.count());
  return counts;
}

Histogram histogram_from(const Json& json) {
  require(json.elements().size() <= kBuckets);
  return counts_from(json);
}

std::pair<ptx::FunctionId, ptx::BlockId> block_from(const Json& json, const ptx::Module& module) {
  const std::uint64_t function = json.at(0).count();
  require(function < module.functions.size() &&
          json.at(1).count() < module.functions[function].blocks.size());
  return {function, json.at(1).count()};
}

SiteSample site_from(const Json& json, const ptx::Module& module, std::size_t regions) {
  const auto [function, block] = block_from(json, module);
  require(json.at(2).count() < module.functions[function].blocks[block].instructions.size());
  require(json.at(3).is_null() || json.at(3).count() < regions);
  SiteSample site{{function, block, static_cast<std::uint32_t>(json.at(2).count())}};
  if (!json.at(3).is_null()) site.region = json.at(3).count();
  std::size_t next = 0;
  for (std::uint64_t* field : site_fields_of(site)) *field = json.at(4).at(next++).count();
  site.distances = histogram_from(json.at(5));
  return site;
}

}  // namespace

void count_in(Histogram& histogram, std::uint64_t value, std::uint64_t times) {
  const std::size_t bucket = std::bit_width(value);
  if (bucket >= histogram.size()) histogram.resize(bucket + 1);
  histogram[bucket] += times;
}

Json to_json(const LaunchSample& sample) {
  Json json = Json::object({{"shape", to_json(std::vector{sample.shape}).at(0)},
                            {"blocks_run", sample.blocks_run},
                            {"traced_blocks", sample.traced_blocks},
                            {"hot_atomic_share", sample.hot_atomic_share},
                            {"largest_block", sample.largest_block},
                            {"longest_warp", sample.longest_warp},
                            {"constant_bytes", sample.constant_bytes},
                            {"region_bytes", sample.region_bytes},
                            {"reuse_in_blocks", sample.reuse_in_blocks},
                            {"sites", Json::array()},
                            {"basic_blocks", Json::array()},
                            {"blocks", Json::array()}});
  for (const SiteSample& site : sample.sites) {
    Json counts = Json::array();
    for (const std::uint64_t* field : site_fields_of(site)) counts.push_back(*field);
    json["sites"].push_back(
        Json::array({site.place.function, site.place.block, site.place.instruction,
                     site.region == ptx::kNone ? Json() : Json(site.region), std::move(counts),
                     site.distances}));
  }
  for (const auto& [function, block] : sample.basic_blocks)
    json["basic_blocks"].push_back(Json::array({function, block}));
  for (const BlockSample& block : sample.blocks) {
    json["blocks"].push_back(
        Json::array({block.index, block.warp_instructions, block.longest_warp, block.vector}));
  }
  return json;
}

LaunchSample launch_sample_from(const Json& json, const ptx::Module& module) {
  LaunchSample sample{.shape = shape_from(json.at("shape")),
                      .blocks_run = json.at("blocks_run").count(),
                      .region_bytes = counts_from(json.at("region_bytes")),
                      .reuse_in_blocks = histogram_from(json.at("reuse_in_blocks")),
                      .traced_blocks = json.at("traced_blocks").count(),
                      .constant_bytes = json.at("constant_bytes").count()};
  if (const Json* share = json.find("hot_atomic_share")) sample.hot_atomic_share = share->number();
  if (const Json* largest = json.find("largest_block")) sample.largest_block = largest->count();
  if (const Json* longest = json.find("longest_warp")) sample.longest_warp = longest->count();
  for (const Json& site : json.at("sites").elements())
    sample.sites.push_back(site_from(site, module, sample.region_bytes.size()));
  for (const Json& block : json.at("basic_blocks").elements())
    sample.basic_blocks.push_back(block_from(block, module));
  for (const Json& block : json.at("blocks").elements()) {
    sample.blocks.push_back(
        {block.at(0).count(), block.at(1).count(), block.at(2).count(), counts_from(block.at(3))});
    require(sample.blocks.back().vector.size() == sample.basic_blocks.size());
  }
  return sample;
}

}  // namespace lanewise::profile
