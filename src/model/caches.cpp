#include "model/caches.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "profile/launch_tracer.hpp"
#include "profile/metrics.hpp"

namespace lanewise::model {
namespace {

using profile::Direction;

constexpr double kSectorsInLine = 4;

constexpr double kFairPart = 0.05;

// The middle of a histogram's bucket.
double value_of(std::size_t bucket) { return bucket < 2 ? bucket : std::ldexp(1.4, bucket - 1); }

// An instruction's sectors in one block, split as in its sample.
struct Site {
  ptx::Place place;
  Direction direction = Direction::load;
  engine::Traffic counted;
  const profile::SiteSample* seen = nullptr;
  double sectors = 0;
  double scale = 0;  // from the sample's sectors to these

  double first_touches() const { return seen != nullptr ? scale * seen->first_touches : sectors; }
  double cold() const { return seen != nullptr ? scale * seen->cold : sectors; }
  double common() const { return seen != nullptr ? scale * seen->common : 0; }
  std::uint32_t region() const { return seen != nullptr ? seen->region : ptx::kNone; }
};

// Only a block's first accesses are followed. The loads that it had not reached are taken to be
// like all the others together, if those are a fair part of the whole.
void fill_in_unseen_loads(std::vector<Site>& sites, profile::SiteSample& pooled) {
  double all = 0;
  double seen = 0;
  std::uint64_t most = 0;
  for (const Site& site : sites) {
    if (site.direction != Direction::load) continue;
    all += site.sectors;
    if (site.seen == nullptr) continue;
    seen += site.sectors;
    add(pooled, *site.seen);
    if (site.seen->sectors > most) pooled.region = site.seen->region;
    most = std::max(most, site.seen->sectors);
  }
  if (seen < kFairPart * all) return;
  for (Site& site : sites) {
    if (site.direction != Direction::load || site.seen != nullptr) continue;
    site.seen = &pooled;
    site.scale = site.sectors / pooled.sectors;
  }
}

class CacheModel {
 public:
  CacheModel(const Device& device, const profile::LaunchSample* sample, const Residency& residency,
             std::vector<Site> sites)
      : rates_(device.rates),
        sample_(sample),
        residency_(residency),
        sites_(std::move(sites)),
        l1_sectors_(residency.l1_bytes / kSectorBytes),
        l2_sectors_(device.l2_bytes * device.rates.l2_usable / kSectorBytes),
        blocks_at_once_(std::min(residency.blocks, residency.blocks_per_sm * device.sm_count)),
        blocks_on_an_sm_(std::max(residency.blocks / device.sm_count, 1.0)) {
    for (const Site& site : sites_) {
      block_sectors_ += site.first_touches();
      cold_sectors_ += site.cold();
      if (site.direction != Direction::store) loaded_sectors_ += site.first_touches();
      new_shares_[{site.region(), site.direction == Direction::store}] += site.cold();
    }
    find_footprint();
    neighbour_miss_ = neighbour_miss_rate();
    if (sample != nullptr) row_miss_ = miss_rate_after(std::sqrt(residency.blocks));
  }

  std::map<ptx::Place, SiteTraffic> traffic(bool coalesced) const {
    std::map<ptx::Place, SiteTraffic> all;
    for (const Site& site : sites_) {
      SiteTraffic traffic = traffic_of(site);
      // An atomic's passes are turns on one address, which no layout of the lanes removes.
      if (coalesced && site.direction != Direction::atomic) {
        const double ideal = site.counted.ideal_passes * residency_.share;
        traffic.lines = traffic.passes =
            std::min(traffic.passes, std::ceil(ideal / traffic.requests / kSectorsInLine));
        traffic.l2_sectors = std::min(traffic.l2_sectors, ideal);
        traffic.dram_sectors = std::min(traffic.dram_sectors, ideal);
      }
      all[site.place] = traffic;
    }
    return all;
  }

 private:
  // Sectors that no neighbour touched cannot all be new if they outnumber their allocation's.
  void find_footprint() {
    for (auto& [key, share] : new_shares_) {
      const auto [region, is_store] = key;
      const double touched = share * residency_.blocks;
      const double distinct =
          region == ptx::kNone
              ? touched
              : std::min(touched, std::ceil(sample_->region_bytes[region] / kSectorBytes));
      share = touched > 0 ? distinct / touched : 1;
      footprint_ += distinct;
      if (is_store) written_ += distinct;
    }
  }

  // The distinct sectors that so many blocks in a row touch (Xiang et al., ASPLOS 2013).
  double footprint_of(double blocks) const {
    const profile::Histogram& reuse = sample_->reuse_in_blocks;
    const double seen = std::accumulate(reuse.begin(), reuse.end(), 0.0);
    double sectors = cold_sectors_ * blocks;
    for (std::size_t i = 0; seen > 0 && i < reuse.size(); ++i)
      sectors += (block_sectors_ - cold_sectors_) * reuse[i] / seen * std::min(blocks, value_of(i));
    return std::min(sectors, footprint_);
  }

  // Of a sector that was last used so many blocks earlier. Blocks that run at the same time fetch
  // it once between them.
  double miss_rate_after(double blocks) const {
    return std::min(blocks / blocks_at_once_, 1.0) *
           miss_rate(footprint_of(std::max(blocks, blocks_at_once_)), l2_sectors_);
  }

  double neighbour_miss_rate() const {
    if (sample_ == nullptr) return 0;
    const profile::Histogram& reuse = sample_->reuse_in_blocks;
    const double seen = std::accumulate(reuse.begin(), reuse.end(), 0.0);
    double rate = 0;
    for (std::size_t i = 0; seen > 0 && i < reuse.size(); ++i)
      rate += reuse[i] / seen * miss_rate_after(value_of(i));
    return rate;
  }

  // Of a sector that some block has used before, though no neighbour did. Scattered accesses are
  // taken to be random, and those side by side to have been used a row of a square grid earlier.
  double stranger_miss_rate(const profile::SiteSample& seen, double is_new) const {
    const double scatter = std::max(kSectorsInLine * seen.lines / seen.sectors - 2, 0.0) / 2;
    const double between = footprint_of(is_new * residency_.blocks);  // until all has been touched
    return scatter * miss_rate(between, l2_sectors_) * (rates_.dram_burst_bytes / kSectorBytes) +
           (1 - scatter) * row_miss_;
  }

  SiteTraffic traffic_of(const Site& site) const {
    SiteTraffic traffic{site.counted.requests * residency_.share};
    traffic.passes = traffic.lines = std::ceil(site.sectors / traffic.requests / kSectorsInLine);
    const bool is_store = site.direction == Direction::store;
    const double resident = residency_.blocks_per_sm;
    const double kept_for_next_block = 1 - miss_rate(loaded_sectors_ * resident, l1_sectors_);
    traffic.l2_sectors =
        site.first_touches() - site.common() * kept_for_next_block * (1 - 1 / blocks_on_an_sm_);

    const double is_new = new_shares_.at({site.region(), is_store});
    const double overflow = miss_rate(footprint_, l2_sectors_);
    const double kept =
        is_store ? std::min(rates_.l2_dirty * l2_sectors_ / (written_ + 1), 1.0) : 0;
    traffic.dram_sectors = site.cold() * is_new * (1 - kept) * (residency_.warm ? overflow : 1) +
                           (site.first_touches() - site.cold()) * neighbour_miss_;
    if (const profile::SiteSample* seen = site.seen) {
      traffic.dram_sectors += site.cold() * (1 - is_new) * stranger_miss_rate(*seen, is_new);
      traffic.passes = static_cast<double>(seen->replays) / seen->requests;
      traffic.lines = static_cast<double>(seen->lines) / seen->requests;
      for (std::size_t i = 0; i < seen->distances.size(); ++i) {
        const double reuses = site.scale * seen->distances[i];
        traffic.l2_sectors += reuses * miss_rate(value_of(i) * resident, l1_sectors_);
        const double between = value_of(i) / block_sectors_ * footprint_of(blocks_at_once_);
        traffic.dram_sectors += reuses * miss_rate(between, l2_sectors_);
      }
    }
    // L1 writes through, and atomics are done in L2.
    if (site.direction != Direction::load) traffic.l2_sectors = site.sectors;
    if (site.direction == Direction::atomic && sample_ != nullptr)
      traffic.hot_atomics = traffic.requests * traffic.lines * sample_->hot_atomic_share;
    return traffic;
  }

  const Rates& rates_;
  const profile::LaunchSample* sample_;
  const Residency& residency_;
  std::vector<Site> sites_;
  double l1_sectors_;
  double l2_sectors_;
  double blocks_at_once_;
  double blocks_on_an_sm_;

  double block_sectors_ = 0;  // the distinct ones of a block
  double loaded_sectors_ = 0;
  double cold_sectors_ = 0;
  double footprint_ = 0;  // of the launch
  double written_ = 0;
  double neighbour_miss_ = 0;
  double row_miss_ = 0;
  // Of the cold sectors that are read from or written to a region, those that are really new.
  std::map<std::pair<std::uint32_t, bool>, double> new_shares_;
};

}  // namespace

double miss_rate(double used, double capacity) {
  const double excess = std::pow(used / capacity, 4);
  return excess / (1 + excess);
}

const profile::SiteSample* find_site(const profile::LaunchSample* sample,
                                     std::optional<ptx::Place> place) {
  if (sample == nullptr || !place) return nullptr;
  const auto found =
      std::ranges::lower_bound(sample->sites, *place, {}, &profile::SiteSample::place);
  return found != sample->sites.end() && found->place == place && found->requests != 0 ? &*found
                                                                                       : nullptr;
}

std::map<ptx::Place, SiteTraffic> global_traffic(const Device& device, const ptx::Module& module,
                                                 const profile::KernelProfile& kernel,
                                                 const profile::LaunchSample* sample,
                                                 const Residency& residency, bool coalesced) {
  std::vector<Site> sites;
  for (const engine::FunctionCounts& function : kernel.functions) {
    profile::for_each_executed(
        module, function,
        [&](const ptx::Instruction& instruction, const engine::InstructionCounts& counts,
            ptx::BlockId block, std::uint32_t index) {
          if (counts.global.requests == 0 || counts.global.passes == 0) return;
          Site site{{function.function, block, index},
                    profile::direction_of(instruction, profile::Memory::global),
                    counts.global};
          site.sectors = counts.global.passes * residency.share;
          site.seen = find_site(sample, site.place);
          if (site.seen != nullptr && site.seen->sectors == 0) site.seen = nullptr;
          if (site.seen != nullptr) site.scale = site.sectors / site.seen->sectors;
          sites.push_back(site);
        });
  }
  profile::SiteSample pooled;
  fill_in_unseen_loads(sites, pooled);
  return CacheModel(device, sample, residency, std::move(sites)).traffic(coalesced);
}

}  // namespace lanewise::model
