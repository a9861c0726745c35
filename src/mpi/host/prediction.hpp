// `lanewise mpi predict`: runs a predictor for each rank count, prices and replays what it did, and
// says where the program stops scaling.
#pragma once

#include <filesystem>

#include "mpi/format/program.hpp"
#include "mpi/host/machine.hpp"

namespace lanewise::mpi {

struct PredictionRequest {
  Machine machine;
  std::vector<std::uint32_t> ranks;  // rising
  std::uint32_t ranks_per_node = 1;
  Variant variant;
  std::vector<std::string> command;  // "{ranks}" in an argument becomes the rank count
  std::filesystem::path input;
  bool weak = false;  // the problem grows with the ranks
};

// A function or an MPI call site. Its seconds are the mean over ranks.
struct Cost {
  Place place;
  std::string call;  // empty for a function
  double seconds = 0;
  double waiting = 0;  // the part of a call's
  double kept = 0;     // the part of a function's that the predictor really did
};

struct Finding {
  Note note;
  double share = 0;  // of the computation, for an estimated branch
};

struct Run {
  std::uint32_t ranks = 0;
  std::uint32_t nodes = 0;
  double seconds = 0;
  double speedup = 1;  // over the first run
  double efficiency = 1;

  // Means over ranks, which add up to `seconds`.
  double compute = 0;
  double communication = 0;
  double waiting = 0;
  double page_faults = 0;  // part of `compute`

  // Totals over ranks.
  std::uint64_t p2p_messages = 0;
  std::uint64_t p2p_bytes = 0;
  std::uint64_t collective_calls = 0;
  double instructions = 0;

  std::vector<Cost> costs;  // the largest first
  std::vector<Finding> findings;
  std::map<std::string, double> unpriced_calls;
  double kept_share = 1;  // of the computation, which the predictor really did
  std::string output;
};

struct FailedRun {
  struct Witness {
    std::uint32_t rank = 0;
    std::optional<CallSite> site;
    std::string text;
  };
  std::uint32_t ranks = 0;
  Failure::Kind kind = Failure::Kind::crash;
  std::vector<Witness> witnesses;
  std::string output;
};

// What takes longer at the last rank count than perfect scaling from the first would have it.
struct Growth {
  Cost last;
  double first_seconds = 0;
  double excess_seconds = 0;
};

struct Prediction {
  std::vector<Run> runs;
  std::vector<FailedRun> failures;
  std::vector<Growth> growths;               // the largest first
  std::optional<std::uint32_t> last_paying;  // none if more ranks pay throughout
};

// More ranks pay while each doubling makes the program at least this much faster.
inline constexpr double kPayingGain = 1.25;

Prediction predict(const PredictionRequest& request);

// Prices and replays one finished trace.
Run evaluate(const Program& program, const Trace& trace, const Machine& machine,
             std::uint32_t ranks_per_node);

// A program may reject a rank count by ending at once with status 0. Such runs become failures.
void set_aside_early_ends(Prediction& prediction);

// Fills in what follows from comparing the runs.
void compare_runs(Prediction& prediction, bool weak);

}  // namespace lanewise::mpi
