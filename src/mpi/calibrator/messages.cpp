// Messages between ranks 0 and 1, and collectives among 2, 4, ... and all ranks.
#include <mpi.h>

#include <cstring>

#include "mpi/calibrator/measure.hpp"

namespace lanewise::mpi::calibrator {
namespace {

constexpr int kLongestMessage = 4 << 20;
constexpr int kLongestBlock = 1 << 18;
constexpr int kBurst = 32;
constexpr int kSamplesPerRound = 5;

int rank_in(MPI_Comm comm) {
  int rank = 0;
  MPI_Comm_rank(comm, &rank);
  return rank;
}

// The first `size` ranks; null for the others.
MPI_Comm first_ranks(int size) {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank_in(MPI_COMM_WORLD) < size ? 0 : MPI_UNDEFINED, 0, &comm);
  return comm;
}

// `prepare` writes the data, as a program would have just done; it is not timed.
double typical(const Effort& effort, MPI_Comm comm, const std::function<void()>& prepare,
               const std::function<void()>& work) {
  std::vector<double> samples(effort.rounds * kSamplesPerRound);
  for (double& seconds : samples) {
    prepare();
    MPI_Barrier(comm);
    const double start = MPI_Wtime();
    work();
    seconds = MPI_Wtime() - start;
  }
  MPI_Allreduce(MPI_IN_PLACE, samples.data(), static_cast<int>(samples.size()), MPI_DOUBLE, MPI_MAX,
                comm);
  return median(samples);
}

class Pair {
 public:
  Pair(const Effort& effort, MPI_Comm comm)
      : effort_(effort),
        comm_(comm),
        leads_(rank_in(comm) == 0),
        out_(kLongestMessage),
        in_(kLongestMessage) {}

  double one_way(int bytes) {
    const auto ping_pong = [&] {
      if (leads_) send(bytes);
      receive(bytes);
      if (!leads_) send(bytes);
    };
    return typical(effort_, comm_, [&] { std::memset(out_.data(), bytes, bytes); }, ping_pong) / 2;
  }

  // The sender's own time for one short message.
  double send_overhead() {
    std::vector<double> samples(effort_.rounds * kSamplesPerRound);
    for (double& seconds : samples) {
      MPI_Barrier(comm_);
      const double start = MPI_Wtime();
      leads_ ? send(1) : receive(1);
      seconds = MPI_Wtime() - start;
    }
    return median(samples);
  }

  double gap() {
    return typical(
               effort_, comm_, [] {},
               [&] {
                 for (int i = 0; i < kBurst; ++i) leads_ ? send(1) : receive(1);
               }) /
           kBurst;
  }

  // The longest message whose send ends before its receive is posted.
  int eager_limit() {
    int low = 0;
    int high = kLongestMessage;
    while (low < high) {
      const int middle = (low + high + 1) / 2;
      if (is_eager(middle)) {
        low = middle;
      } else {
        high = middle - 1;
      }
    }
    return low;
  }

 private:
  void send(int bytes) { MPI_Send(out_.data(), bytes, MPI_BYTE, leads_ ? 1 : 0, 0, comm_); }
  void receive(int bytes) {
    MPI_Recv(in_.data(), bytes, MPI_BYTE, leads_ ? 1 : 0, 0, comm_, MPI_STATUS_IGNORE);
  }

  // The receiver stays inside the library meanwhile, so that it acknowledges what it can.
  bool is_eager(int bytes) {
    constexpr double kPatienceSeconds = 0.02;
    int done = 0;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Barrier(comm_);
    if (leads_) MPI_Isend(out_.data(), bytes, MPI_BYTE, 1, 0, comm_, &request);
    for (const double start = MPI_Wtime();
         leads_ && done == 0 && MPI_Wtime() - start < kPatienceSeconds;)
      MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    MPI_Bcast(&done, 1, MPI_INT, 0, comm_);
    if (!leads_) receive(bytes);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return done != 0;
  }

  const Effort& effort_;
  MPI_Comm comm_;
  bool leads_;
  std::vector<char> out_;
  std::vector<char> in_;
};

void measure_collectives_among(const Effort& effort, int size) {
  MPI_Comm comm = first_ranks(size);
  if (comm == MPI_COMM_NULL) return;
  std::vector<double> out(static_cast<std::size_t>(size) * kLongestBlock / sizeof(double));
  std::vector<double> in(out.size());
  const auto name = [&](const char* call) { return call + ("." + std::to_string(size)); };
  print(name("barrier"), 1, typical(effort, comm, [] {}, [&] { MPI_Barrier(comm); }));
  for (int bytes = sizeof(double); bytes <= kLongestBlock; bytes *= 8) {
    const int n = bytes / static_cast<int>(sizeof(double));
    const auto time = [&](const char* call, const std::function<void()>& work) {
      print(name(call), bytes,
            typical(effort, comm, [&] { std::fill_n(out.begin(), n * size, 1.0); }, work));
    };
    time("bcast", [&] { MPI_Bcast(out.data(), n, MPI_DOUBLE, 0, comm); });
    time("reduce", [&] { MPI_Reduce(out.data(), in.data(), n, MPI_DOUBLE, MPI_SUM, 0, comm); });
    time("allreduce", [&] { MPI_Allreduce(out.data(), in.data(), n, MPI_DOUBLE, MPI_SUM, comm); });
    time("allgather",
         [&] { MPI_Allgather(out.data(), n, MPI_DOUBLE, in.data(), n, MPI_DOUBLE, comm); });
    time("alltoall",
         [&] { MPI_Alltoall(out.data(), n, MPI_DOUBLE, in.data(), n, MPI_DOUBLE, comm); });
  }
  MPI_Comm_free(&comm);
}

}  // namespace

void measure_link(const Effort& effort) {
  MPI_Comm comm = first_ranks(2);
  if (comm == MPI_COMM_NULL) return;
  Pair pair(effort, comm);
  for (int bytes = 1; bytes <= kLongestMessage; bytes *= 4)
    print("one_way", bytes, pair.one_way(bytes));
  print("send", 0, pair.send_overhead());
  print("gap", 0, pair.gap());
  print("eager_limit", 0, pair.eager_limit());
  MPI_Comm_free(&comm);
}

void measure_collectives(const Effort& effort) {
  int ranks = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  for (int size = 2; size < ranks; size *= 2) measure_collectives_among(effort, size);
  measure_collectives_among(effort, ranks);
}

}  // namespace lanewise::mpi::calibrator
