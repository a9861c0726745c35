// What a predictor's run leaves behind: each rank's MPI events, the counter ticks between them, and
// who talked to whom. It holds no times; the replay gives those.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace lanewise::mpi {

// Counters past the program's own count bytes of fresh memory, one for each object.
struct Ticks {
  std::uint64_t counter = 0;
  std::uint64_t count = 0;

  bool operator==(const Ticks&) const = default;
};

// The computation between two events. Equal segments are stored once; segment 0 is empty.
using Segment = std::vector<Ticks>;

struct Event {
  enum class Kind : std::uint32_t { send, receive, finish_send, finish_receive, collective, end };
  Kind kind = Kind::end;
  std::uint32_t site = 0;
  std::uint32_t segment = 0;  // computed before the event
  std::uint32_t subject = 0;  // a message or a collective
};

inline constexpr std::uint32_t kUnmatched =
    UINT32_MAX;  // the subject of a receive that got nothing

struct Message {
  std::uint32_t source = 0;
  std::uint32_t destination = 0;
  std::uint64_t bytes : 63 = 0;
  std::uint64_t rendezvous : 1 = 0;
};

enum class CollectiveKind : std::uint8_t {
  barrier,
  bcast,
  reduce,
  allreduce,
  scan,
  reduce_scatter,
  gather,
  gatherv,
  scatter,
  scatterv,
  allgather,
  allgatherv,
  alltoall,
  alltoallv,
  new_communicator,
};

struct Transfer {
  std::uint32_t from = 0;
  std::uint32_t to = 0;
  std::uint64_t bytes = 0;
};

// Ranks are numbered within the communicator.
struct Collective {
  CollectiveKind kind = CollectiveKind::barrier;
  std::uint32_t communicator = 0;
  std::uint32_t root = 0;
  std::uint64_t bytes = 0;           // of one rank's block, where all are alike
  std::vector<std::uint64_t> sizes;  // of each rank's block, where they are not
  std::vector<Transfer> transfers;   // of an alltoallv, without the empty ones

  void serialize(auto& archive) { archive(kind, communicator, root, bytes, sizes, transfers); }
};

struct RankTrace {
  std::vector<Event> events;
  std::vector<std::uint64_t> heap_bytes;  // each object's peak

  void serialize(auto& archive) { archive(events, heap_bytes); }
};

// Why a run did not finish.
struct Failure {
  enum class Kind : std::uint8_t { rejected, deadlock, misuse, unsupported, crash, missing_data };
  struct Witness {
    std::uint32_t rank = 0;
    std::optional<std::uint32_t> site;
    std::string text;

    void serialize(auto& archive) { archive(rank, site, text); }
  };
  Kind kind = Kind::rejected;
  std::vector<Witness> witnesses;

  void serialize(auto& archive) { archive(kind, witnesses); }
};

struct Trace {
  std::vector<RankTrace> ranks;
  std::vector<Segment> segments;
  std::vector<Message> messages;
  std::vector<Collective> collectives;
  std::vector<std::vector<std::uint32_t>> communicators;  // the world ranks of each
  std::optional<Failure> failure;

  void serialize(auto& archive) {
    archive(ranks, segments, messages, collectives, communicators, failure);
  }
};

// How `lanewise mpi predict` starts a predictor: the variable names a file of these settings.
inline constexpr const char* kSettingsVariable = "LANEWISE_MPI_RUN";
struct RunSettings {
  std::uint32_t ranks = 1;
  std::uint32_t ranks_per_node = 1;
  std::uint64_t eager_limit_within_node = 0;
  std::uint64_t eager_limit_between_nodes = 0;
  // For the rough clock that orders wildcard matches and answers MPI_Wtime.
  double latency = 0;
  double seconds_per_byte = 0;
  std::vector<double> seconds_per_tick;
  std::string trace_path;
  std::string input_path;

  void serialize(auto& archive) {
    archive(ranks, ranks_per_node, eager_limit_within_node, eager_limit_between_nodes, latency,
            seconds_per_byte, seconds_per_tick, trace_path, input_path);
  }
};

// Each returns false if the file could not be written or read in full.
bool save(const std::string& path, const Trace& trace);
bool load(const std::string& path, Trace& trace);
bool save(const std::string& path, const RunSettings& settings);
bool load(const std::string& path, RunSettings& settings);

}  // namespace lanewise::mpi
