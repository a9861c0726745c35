#include "profile/block_trace.hpp"

#include <algorithm>
#include <bit>
#include <set>
#include <tuple>

#include "analysis/wavefronts.hpp"

namespace lanewise::profile {
namespace {

using Kind = engine::TracedAccess::Kind;
using engine::kWarpSize;

constexpr std::uint64_t kSectorBytes = 32;
constexpr std::uint64_t kLineBytes = 128;
constexpr std::uint64_t kConstantLineBytes = 64;
// Followed in a block: three megabytes if all differ, which is far more than any L1 cache holds.
constexpr std::uint64_t kMostSectors = 96 << 10;

// The distinct values of address / unit in one request, in order.
class Units {
 public:
  Units(std::span<const std::uint64_t> sorted, std::uint64_t unit) {
    const int shift = std::countr_zero(unit);
    for (const std::uint64_t address : sorted) {
      if (size_ == 0 || values_[size_ - 1] != address >> shift) values_[size_++] = address >> shift;
    }
  }
  const std::uint64_t* begin() const { return values_.data(); }
  const std::uint64_t* end() const { return begin() + size_; }
  unsigned size() const { return size_; }

 private:
  std::array<std::uint64_t, kWarpSize> values_;
  unsigned size_ = 0;
};

// L1 and shared memory are one array of banks.
unsigned wavefronts_in_l1(const engine::TracedAccess& access) {
  std::array<std::uint64_t, kWarpSize> by_lane{};
  engine::LaneMask left = access.lanes;
  for (const std::uint64_t address : access.addresses) {
    by_lane[std::countr_zero(left)] = address;
    left &= left - 1;
  }
  return analysis::count_wavefronts(by_lane, access.lanes, access.bytes, access.kind == Kind::load)
      .count;
}

unsigned most_on_one_address(std::span<const std::uint64_t> sorted) {
  unsigned most = 1;
  for (unsigned i = 1, row = 1; i < sorted.size(); ++i)
    most = std::max(most, row = sorted[i] == sorted[i - 1] ? row + 1 : 1);
  return most;
}

// Counts marked moments: a Fenwick tree.
class TraceMarks {
 public:
  explicit TraceMarks(std::size_t size) : sums_(size + 1) {}
  void add(std::size_t at, int change) {
    for (++at; at < sums_.size(); at += at & -at) sums_[at] += change;
  }
  int before(std::size_t end) const {
    int sum = 0;
    for (; end > 0; end &= end - 1) sum += sums_[end];
    return sum;
  }

 private:
  std::vector<int> sums_;
};

class Follower final : public engine::BlockTracer {
 public:
  Follower(BlockTrace& result, unsigned warps, TraceDepth depth)
      : result_(result), depth_(depth), warps_(warps), hungry_warps_(warps) {
    wants_accesses = depth != TraceDepth::work;
  }

  void on_run(unsigned warp, engine::LaneMask lanes, std::uint32_t index,
              const engine::CountLayout::Run& run) override {
    WarpState& state = warps_[warp];
    state.instructions += run.size();
    if (!run.starts_block) return;
    if (index >= slots_.size()) slots_.resize(index + 1, ptx::kNone);
    if (slots_[index] == ptx::kNone) {
      slots_[index] = basic_blocks_.size();
      basic_blocks_.emplace_back(run.function, run.block);
    }
    if (slots_[index] >= state.executions.size()) state.executions.resize(basic_blocks_.size());
    Executions& executions = state.executions[slots_[index]];
    if (lanes == engine::kAllLanes) {
      ++executions.whole_warp;
    } else {
      for (unsigned lane = 0; lane < kWarpSize; ++lane) executions.lanes[lane] += lanes >> lane & 1;
    }
  }

  void on_access(const engine::TracedAccess& access) override {
    WarpState& warp = warps_[access.warp];
    // A warp that has had its share waits for the others, but not for ever: they may have ended.
    if (warp.sectors >= kMostSectors / warps_.size()) {
      if (++passed_over_ > kMostSectors) wants_accesses = false;
      return;
    }
    std::array<std::uint64_t, kWarpSize> room;
    const std::span sorted(room.data(), std::ranges::copy(access.addresses, room.data()).out);
    if (!std::ranges::is_sorted(sorted)) std::ranges::sort(sorted);
    const std::uint32_t index = site_of(access);
    SiteSample& site = result_.sites[index];
    ++site.requests;
    const bool is_atomic = access.kind == Kind::atomic || access.kind == Kind::shared_atomic;
    site.replays += is_atomic                       ? most_on_one_address(sorted)
                    : access.kind == Kind::constant ? Units(sorted, 1).size()
                                                    : wavefronts_in_l1(access);
    if (access.kind == Kind::constant) {
      for (const std::uint64_t line : Units(sorted, kConstantLineBytes)) constants_.insert(line);
    }
    const bool is_global = access.kind != Kind::constant && access.kind != Kind::shared_atomic;
    warp.sectors += is_global ? add_sectors(access, index, sorted) : 1;
    if (warp.sectors >= kMostSectors / warps_.size() && --hungry_warps_ == 0)
      wants_accesses = false;
  }

  void on_barrier() override {
    std::uint32_t latest = 0;
    for (const WarpState& warp : warps_) latest = std::max(latest, warp.turn);
    for (WarpState& warp : warps_) warp.turn = latest;
  }

  void finish() override {
    for (const WarpState& warp : warps_) {
      result_.warp_instructions += warp.instructions;
      result_.longest_warp = std::max(result_.longest_warp, warp.instructions);
      for (std::size_t slot = 0; slot < warp.executions.size(); ++slot) {
        const Executions& executions = warp.executions[slot];
        result_.vector[basic_blocks_[slot]] +=
            executions.whole_warp + std::ranges::max(executions.lanes);
      }
    }
    result_.constant_bytes = constants_.size() * kConstantLineBytes;
    find_reuse();
    result_.is_whole = true;
  }

 private:
  struct Executions {
    std::uint64_t whole_warp = 0;
    std::array<std::uint32_t, kWarpSize> lanes{};
  };
  struct WarpState {
    std::uint64_t instructions = 0;
    std::uint64_t sectors = 0;
    std::uint32_t turn = 0;
    std::vector<Executions> executions;
  };
  struct Use {
    std::uint64_t sector;
    std::uint32_t moment;
    std::uint32_t site : 31;
    std::uint32_t is_write : 1;
  };

  std::uint32_t site_of(const engine::TracedAccess& access) {
    const auto [entry, is_new] = site_indices_.try_emplace(
        SiteKey{access.function, access.block, access.instruction}, result_.sites.size());
    if (is_new) {
      result_.sites.push_back({access.function, access.block, access.instruction});
      result_.site_addresses.push_back(access.kind == Kind::shared_atomic ? 0
                                                                          : access.addresses[0]);
    }
    return entry->second;
  }

  // The engine runs a warp as far as it can go, and a GPU runs the warps of a block side by side.
  // So between barriers, each warp's n-th access is taken to happen at the same moment.
  unsigned add_sectors(const engine::TracedAccess& access, std::uint32_t index,
                       std::span<const std::uint64_t> sorted) {
    const Units sectors(sorted, kSectorBytes);
    result_.sites[index].sectors += sectors.size();
    result_.sites[index].lines += Units(sorted, kLineBytes).size();
    const std::uint32_t moment = warps_[access.warp].turn++ * warps_.size() + access.warp;
    for (const std::uint64_t sector : sectors) {
      uses_.push_back({sector, moment, index, access.kind == Kind::store});
      if (access.kind == Kind::atomic) ++result_.atomics[sector];
    }
    return sectors.size();
  }

  void find_reuse() {
    if (depth_ == TraceDepth::reuse) std::ranges::stable_sort(uses_, {}, &Use::moment);
    for (std::size_t i = 0; i < uses_.size(); ++i) uses_[i].moment = i;
    std::vector<Use> by_sector = uses_;
    std::ranges::stable_sort(by_sector, {}, &Use::sector);

    // A first write is a first touch even after a read, since the sector must now be written back.
    std::vector<std::uint32_t> previous(uses_.size(), ptx::kNone);
    std::vector<bool> is_first(uses_.size());
    bool written = false;
    for (std::size_t i = 0; i < by_sector.size(); ++i) {
      const Use& use = by_sector[i];
      const bool is_new = i == 0 || by_sector[i - 1].sector != use.sector;
      if (is_new) written = false;
      if (!is_new) previous[use.moment] = by_sector[i - 1].moment;
      if (is_new || (use.is_write && !written)) {
        is_first[use.moment] = true;
        ++result_.sites[use.site].first_touches;
        result_.touches.push_back({2 * use.sector + use.is_write, use.site});
      }
      written |= use.is_write;
    }
    if (depth_ != TraceDepth::reuse) return;
    TraceMarks latest(uses_.size());
    for (std::size_t now = 0; now < uses_.size(); ++now) {
      if (const std::uint32_t then = previous[now]; then != ptx::kNone) {
        latest.add(then, -1);
        if (!is_first[now])
          count_in(result_.sites[uses_[now].site].distances,
                   latest.before(now) - latest.before(then));
      }
      latest.add(now, 1);
    }
  }

  BlockTrace& result_;
  TraceDepth depth_;
  std::vector<WarpState> warps_;
  unsigned hungry_warps_;
  std::uint64_t passed_over_ = 0;
  std::vector<std::uint32_t> slots_;  // into basic_blocks_, by run
  std::vector<std::pair<ptx::FunctionId, ptx::BlockId>> basic_blocks_;
  std::map<SiteKey, std::uint32_t> site_indices_;
  std::vector<Use> uses_;
  std::set<std::uint64_t> constants_;
};

}  // namespace

std::unique_ptr<engine::BlockTracer> follow_block(BlockTrace& result, unsigned warps,
                                                  TraceDepth depth) {
  return std::make_unique<Follower>(result, warps, depth);
}

}  // namespace lanewise::profile
