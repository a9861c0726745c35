// How a warp's lanes wait: at barriers, at collectives, and for each other.
#include <fmt/core.h>

#include <algorithm>

#include "engine/run/reports.hpp"
#include "engine/run/warp.hpp"

namespace lanewise::engine {
namespace {

// Rounds that a warp spins on a load, giving other warps their turns, before it suspects that what
// it waits for is behind one of its own joins.
constexpr unsigned kPatientRounds = 3;

[[noreturn, gnu::noinline]] void refuse_barrier(const Context& context, const Site& site,
                                                unsigned lane, const Warp::Arrival& arrival) {
  raise(context, {FaultKind::illegal_instruction, site.place, lane,
                  fmt::format("a wait at barrier {} for {} threads", arrival.barrier,
                              arrival.expected_threads),
                  "barriers are numbered 0 to 15, and a count of threads is a multiple of 32"});
}

}  // namespace

void Warp::wait_at_barrier(const Path& path, const Site& site) {
  const Registers registers = registers_of(path);
  const unsigned lane = first_lane(path.lanes);
  const bool reduces = !site.results.empty();
  arrival_.barrier = registers.read(site.sources[0], lane);
  arrival_.expected_threads = registers.read(site.sources[1], lane);
  arrival_.waits = site.barrier != BarrierKind::arrive;
  arrival_.threads = reduces ? count_lanes(path.lanes) : 0;
  arrival_.votes = reduces ? count_lanes(registers.predicate(site.sources[2]) & path.lanes) : 0;
  if (arrival_.barrier >= kBarriers || arrival_.expected_threads % kWarpSize != 0) [[unlikely]] {
    refuse_barrier(context_, site, lane, arrival_);
  }
  if (path.lanes == live_ && !reduces) {
    holds_path_ = true;
    whole_warp_at_ = &site;
  } else {
    waiters_.push_back({path, &site, 0, arrival_});
  }
}

// Returns whether all the lanes are at one barrier, and then sums up their arrival.
bool Warp::gather_at_barrier() {
  if (waiters_.empty()) return false;
  LaneMask lanes = 0;
  arrival_ = {waiters_[0].arrival.barrier, waiters_[0].arrival.expected_threads};
  for (const Waiter& waiter : waiters_) {
    if (waiter.pending != 0 || waiter.arrival.barrier != arrival_.barrier) return false;
    lanes |= waiter.path.lanes;
    arrival_.waits |= waiter.arrival.waits;
    arrival_.threads += waiter.arrival.threads;
    arrival_.votes += waiter.arrival.votes;
  }
  return lanes == live_;
}

void Warp::leave_barrier(unsigned threads, unsigned votes) {
  for (const Waiter& waiter : waiters_) {
    const Site& site = *waiter.site;
    if (!site.results.empty()) {
      const unsigned result = site.barrier == BarrierKind::count ? votes
                              : site.barrier == BarrierKind::all ? votes == threads
                                                                 : votes != 0;
      registers_of(waiter.path).fill(site.results[0], waiter.path.lanes, result);
    }
    make_ready(waiter.path);
  }
  waiters_.clear();
  has_let_others_catch_up_ = false;
  slices_ = 0;
  fruitless_rounds_ = 0;
}

// Paths that go on from one place become one.
void Warp::make_ready(const Path& path) {
  for (Path& other : ready_) {
    if (other.segment != path.segment || other.activation != path.activation ||
        other.join != path.join)
      continue;
    other.lanes |= path.lanes;
    return;
  }
  ready_.push_back(path);
}

// Returns whether all the members were there, so that the path goes on.
bool Warp::run_collective(const Path& path, const Site& site) {
  const auto report = [&] {
    if (is_wanted(context_, events::kCollectives))
      report_collective(context_, site, registers_of(path), path.lanes, path.lanes);
  };
  if (site.collective == Collective::sync && path.lanes == live_) {
    report();
    return true;
  }
  Exchange exchange;
  exchange.add(site, registers_of(path), path.lanes);
  const Waiter waiter{path, &site, path.lanes};
  if (path.lanes != live_ && (exchange.named_by(path.lanes) & live_ & ~path.lanes) != 0) {
    if (waiters_.empty()) went_on_ = 0;
    waiters_.push_back(waiter);
    return false;
  }
  report();
  const LaneMask absent = exchange.compute(site, path.lanes);
  exchange.write_results(site, registers_of(path), path.lanes);
  if (absent != 0) check_members(waiter, exchange.named_by(path.lanes), absent, 0);
  return true;
}

// Lanes meet at collectives of one kind with one mask, though these be different instructions.
void Warp::complete_like(const Site& site) {
  const auto is_alike = [&](const Waiter& waiter) {
    return waiter.pending != 0 && waiter.site->collective == site.collective &&
           waiter.site->reduction == site.reduction &&
           waiter.site->sources.size() == site.sources.size();
  };
  Exchange exchange;
  LaneMask waiting = 0;
  for (const Waiter& waiter : waiters_) {
    if (!is_alike(waiter)) continue;
    exchange.add(*waiter.site, registers_of(waiter.path), waiter.pending);
    waiting |= waiter.pending;
  }
  // A lane is served if its members are all there, and theirs.
  LaneMask served = waiting;
  for (LaneMask before = 0; before != served;) {
    before = served;
    for (const unsigned lane : LanesOf{before}) {
      if ((exchange.members_of(lane) & live_ & ~served) != 0) served &= ~lane_bit(lane);
    }
  }
  if (served == 0) return;
  const LaneMask absent = exchange.compute(site, served);
  std::erase_if(waiters_, [&](Waiter& waiter) {
    if (!is_alike(waiter) || (waiter.pending & served) == 0) return false;
    const Registers registers = registers_of(waiter.path);
    if (is_wanted(context_, events::kCollectives))
      report_collective(context_, *waiter.site, registers, waiter.pending & served, served);
    exchange.write_results(*waiter.site, registers, waiter.pending & served);
    check_members(waiter, exchange.named_by(waiter.pending & served), absent, went_on_ & ~live_);
    waiter.pending &= ~served;
    if (waiter.pending == 0) make_ready(waiter.path);
    return waiter.pending == 0;
  });
}

// The manual lets members exit in place of arriving, but then there is nothing to read from them.
void Warp::check_members(const Waiter& waiter, LaneMask named, LaneMask read, LaneMask went_past) {
  const LaneMask missed = named & lanes_ & (read | went_past);
  if (missed == 0 || !is_first_warning(context_, waiter.site->place)) return;
  context_.activation = waiter.path.activation;
  warn(
      context_,
      {FaultKind::deadlock, waiter.site->place, first_lane(waiter.path.lanes),
       fmt::format("the mask {:#010x} names {}, which exited and never arrived here{}", named,
                   describe_lanes(named & lanes_ & ~live_),
                   (read & missed) != 0
                       ? "; what is read from an exited lane is undefined on a GPU, and 0 here"
                       : ""),
       "name only the lanes that run this line; __ballot_sync before the branch gives their mask"});
}

LaneMask Warp::missing_lanes(const Waiter& waiter) const {
  if (waiter.pending == 0) return live_ & ~waiter.path.lanes;
  Exchange exchange;
  exchange.add(*waiter.site, registers_of(waiter.path), waiter.pending);
  return exchange.named_by(waiter.pending) & live_ & ~waiter.pending;
}

// Lanes whose collective is over stay with their path for as long as anything else can run.
bool Warp::release_served_lanes() {
  for (Waiter& waiter : waiters_) {
    if (waiter.pending == 0 || waiter.pending == waiter.path.lanes) continue;
    Path served = waiter.path;
    served.lanes &= ~waiter.pending;
    waiter.path.lanes = waiter.pending;
    make_ready(served);
  }
  return !ready_.empty();
}

// Opens the innermost join at which some of the wanted lanes wait.
bool Warp::release_join(LaneMask wanted) {
  JoinId innermost = kNoJoin;
  for (JoinId id = 0; id < joins_.size(); ++id) {
    if ((joins_[id].arrived & wanted) != 0 &&
        (innermost == kNoJoin || joins_[id].depth > joins_[innermost].depth))
      innermost = id;
  }
  if (innermost != kNoJoin) ready_.push_back(open(innermost));
  return innermost != kNoJoin;
}

// No path is ready. Makes one so, or says why the warp stops for now.
std::optional<Warp::Status> Warp::find_work() {
  if (gather_at_barrier()) return Status::at_barrier;
  for (std::size_t i = 0; i < waiters_.size() && ready_.empty(); ++i) {
    if (waiters_[i].pending != 0) complete_like(*waiters_[i].site);
  }
  if (!ready_.empty()) return std::nullopt;
  if (!parked_.empty()) {
    if (++fruitless_rounds_ > kPatientRounds) {
      fruitless_rounds_ = 0;
      if (release_served_lanes() || release_join(kAllLanes)) return std::nullopt;
    }
    ready_.assign(parked_.rbegin(), parked_.rend());
    parked_.clear();
    return Status::spinning;
  }
  LaneMask missing = 0;
  for (const Waiter& waiter : waiters_) missing |= missing_lanes(waiter);
  if (release_served_lanes() || release_join(missing) || release_join(kAllLanes))
    return std::nullopt;
  report_deadlock();
}

void Warp::report_deadlock() {
  if (waiters_.empty()) throw InternalError("a warp lost its lanes");
  const auto collective =
      std::ranges::find_if(waiters_, [](const Waiter& waiter) { return waiter.pending != 0; });
  const Waiter& first = collective != waiters_.end() ? *collective : waiters_.front();
  const LaneMask missing = missing_lanes(first);
  std::string cause =
      fmt::format("deadlock in warp {}: {} wait here for {}, which never arrive", state_.index,
                  describe_lanes(first.path.lanes), describe_lanes(missing));
  for (const Waiter& other : waiters_) {
    if (&other == &first || (other.path.lanes & missing) == 0) continue;
    cause +=
        fmt::format("\n  {}: waiting at {}{}", describe_lanes(other.path.lanes),
                    line_of(*context_.code, other.site->place),
                    other.pending == 0 ? fmt::format(" (barrier {})", other.arrival.barrier) : "");
  }
  context_.activation = first.path.activation;
  raise(context_,
        {FaultKind::deadlock, first.site->place, first_lane(first.path.lanes), cause,
         first.pending != 0 ? "every lane that the mask names must run the same kind of operation; "
                              "narrow the mask, or move the operation out of the branch"
                            : "all the threads of a warp must wait at the same barrier"});
}

}  // namespace lanewise::engine
