// The ranks of a predictor's run. Each is a fiber with its own copy of the program's variables, and
// runs until it must wait for another. A rough clock orders the decisions that depend on timing.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "mpi/format/image.hpp"
#include "mpi/format/trace.hpp"

#define LANEWISE_EXPORT extern "C" __attribute__((visibility("default")))

namespace lanewise::mpi::runtime {

struct Rank {
  enum class Stage : std::uint8_t { before_init, running, finalized };
  int number = 0;
  Stage stage = Stage::before_init;
  double clock = 0;
  Segment pending;  // ticks since the last event
};

struct World {
  const Image* image = nullptr;
  RunSettings settings;
  Trace trace;
  std::vector<Rank> ranks;
  Rank* current = nullptr;
  std::uint64_t progress = 0;  // sends and collectives so far
};

extern World world;

inline Rank& self() { return *world.current; }
inline std::uint32_t current_site() { return *world.image->site >> kSiteShift; }
inline bool send_holds_data() { return (*world.image->site & kSendHoldsData) != 0; }
inline bool receive_needs_data() { return (*world.image->site & kReceiveNeedsData) != 0; }
inline int node_of(int rank) { return rank / static_cast<int>(world.settings.ranks_per_node); }

// Suspends this rank until another wakes it. `reason` is asked for only in a deadlock.
void block(const std::function<std::string()>& reason);
void wake(int rank);

// Runs `decision` when no rank can move, earliest time first. By then nothing that is yet to be
// sent can arrive before `time`.
void decide_at(double time, std::function<void()> decision);
void await_turn(double time);

// Stops the run. Ranks that are ready still run up to their next MPI call, to print their reasons.
[[noreturn]] void fail(Failure::Kind kind, std::string text);
[[noreturn]] inline void misuse(std::string text) { fail(Failure::Kind::misuse, std::move(text)); }

// end_rank is `exit`: it runs the exit handlers, and then finish_rank.
[[noreturn]] void end_rank(int status);
[[noreturn]] void finish_rank(int status);

// Notes that a receive needed the contents of a send whose computation was pruned.
void report_missing_data(int sender, std::uint32_t site);

// Opens every MPI call that needs MPI_Init.
void enter_call();

// Moves the counters' ticks to this rank, and its clock with them.
void collect_ticks();
void add_ticks(std::uint64_t counter, std::uint64_t count);

// Appends an event to this rank's trace, and returns its index there.
std::size_t record(Event::Kind kind, std::uint32_t subject);

}  // namespace lanewise::mpi::runtime
