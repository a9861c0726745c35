// The machine file, LogGP's replay and the cost model, on traces that are written out here.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <numeric>
#include <random>

#include "mpi/host/calibration.hpp"
#include "mpi/host/collective_model.hpp"
#include "mpi/host/compute_model.hpp"
#include "mpi/host/prediction.hpp"
#include "mpi/host/replay.hpp"
#include "support/error.hpp"
#include "support/file.hpp"

namespace lanewise::mpi {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;
using Kind = Event::Kind;

constexpr double kUs = 1e-6;
constexpr double kTolerance = 1e-3;  // microseconds

Machine round_machine() { return load_machine("round.toml"); }

std::string edited(const std::string& from, const std::string& to) {
  std::string text = read_text_file("round.toml");
  return text.replace(text.find(from), from.size(), to);
}

// The file is machines/ethernet.toml of release 109eab5, and is never to be edited.
TEST(MachineFile, OpensAFileOfSchema1) {
  const Machine machine = load_machine("released.toml");
  EXPECT_EQ(machine.name, "an Ethernet cluster");
  EXPECT_EQ(machine.cores_per_node, 16U);
  EXPECT_EQ(machine.core.divide_latency, 13);
  EXPECT_EQ(machine.core.library_ns.at("cos"), 10);
}

TEST(MachineFile, NamesTheKeyAndLineOfEachFault) {
  const std::vector<std::array<std::string, 3>> cases{
      {"clock_ghz = 1", "clock_ghz = 0", "m.toml:8: error: core.clock_ghz: must be above 0"},
      {"clock_ghz = 1", "clock_ghz = nan", "core.clock_ghz: must be above 0"},
      {"clock_ghz = 1", "clock_ghz = inf", "core.clock_ghz: is too large"},
      {"clock_ghz = 1", "clock_ghz = '1 GHz'", "core.clock_ghz: must be a number"},
      {"clock_ghz = 1", "clock_ghz = 1,5", "the line reads: clock_ghz = 1,5"},
      {"clock_ghz = 1", "", "the key 'core.clock_ghz' is missing"},
      {"gap_us = 0", "gap_us = 0\ngap_ms = 1", "within_node.gap_ms: this key is not known"},
      {"latency_us = 10", "latency_us = -1", "between_nodes.latency_us: must be 0 or more"},
      {"[1, 2, 10]", "[1, 2]", "memory.random_access_ns: has 2 values"},
      {"[32, 1024, 65536]", "[32, 32, 64]", "memory.working_set_kib: must rise"},
      {"cores_per_node = 4", "cores_per_node = 2.5", "cores_per_node: must be a whole number"},
      {"schema = 1", "schema = 2", "schema: must be 1"},
      {"[memory]", "[collective]\n[memory]", "collective: expected a list of tables"},
      {"[memory]", "[[collective]]\ncall = 'bcast'\nranks = 1\n[memory]", "from 2 to 65536"},
      {"[memory]", "[[collective]]\ncall = 'sort'\n[memory]", "collective.call: must be barrier"},
  };
  for (const auto& row : cases) {
    EXPECT_THAT([&] { parse_machine(edited(row[0], row[1]), "m.toml"); },
                ThrowsMessage<InputError>(HasSubstr(row[2])));
  }
}

TEST(MachineFile, SurvivesWritingAndAWindowsEditor) {
  Machine machine = round_machine();
  machine.name = "the \"new\" one";
  machine.collectives.push_back({CollectiveKind::allreduce, 4, {8, 4096}, {1.5, 20}});
  std::string saved = "\xEF\xBB\xBF";
  for (const char letter : to_toml(machine))
    saved += letter == '\n' ? "\r\n" : std::string(1, letter);
  const TemporaryDirectory folder;
  write_file_atomically(folder.path() / "m.toml", saved);
  const Machine again = load_machine(folder.path() / "m.toml");
  EXPECT_EQ(to_toml(again), to_toml(machine));
  EXPECT_EQ(again.name, machine.name);
  EXPECT_EQ(again.between_nodes.latency_us, 10);
  EXPECT_EQ(again.collectives.at(0).time_us.at(1), 20);
}

TEST(Calibration, RecoversLogGPFromItsOwnTimes) {
  Measurements measured =
      parse_measurements("send 0 2e-7\ngap 0 1e-7\nsome warning\neager_limit 0 4096\n");
  for (int bytes = 1; bytes < 1 << 22; bytes *= 4) {
    measured["one_way"][bytes] = bytes <= 4096 ? 1e-6 + bytes / 2e9 : 4e-6 + bytes / 8e9;
  }
  const Link link = fit_link(measured);
  EXPECT_NEAR(link.latency_us, 0.6, 1e-6);
  EXPECT_NEAR(link.overhead_us, 0.2, 1e-6);
  EXPECT_NEAR(link.handshake_us, 3, 1e-6);
  EXPECT_NEAR(link.eager_gb_per_s, 2, 1e-6);
  EXPECT_NEAR(link.rendezvous_gb_per_s, 8, 1e-6);
}

// Blocking messages, with computation in microseconds before each call. Site 0 sends; 1 receives.
class Script {
 public:
  explicit Script(std::uint32_t ranks) : compute_(ranks) { trace_.ranks.resize(ranks); }

  Script& message(std::uint32_t from, std::uint32_t to, std::uint64_t bytes, double before_send = 0,
                  double before_receive = 0) {
    const auto number = static_cast<std::uint32_t>(trace_.messages.size());
    trace_.messages.push_back({from, to, bytes, bytes > (from / 4 == to / 4 ? 4096U : 8192U)});
    add(from, {Kind::send, 0, 0, number}, before_send);
    add(from, {Kind::finish_send, 0, 0, number}, 0);
    add(to, {Kind::receive, 1, 0, number}, before_receive);
    add(to, {Kind::finish_receive, 1, 0, number}, 0);
    return *this;
  }

  Timeline play() {
    const auto ranks = static_cast<std::uint32_t>(compute_.size());
    for (std::uint32_t rank = 0; rank < ranks; ++rank) add(rank, {Kind::end}, 0);
    return replay(trace_, compute_, round_machine(), {ranks, 4}, 2);
  }

 private:
  void add(std::uint32_t rank, Event event, double microseconds) {
    trace_.ranks[rank].events.push_back(event);
    compute_[rank].push_back(static_cast<float>(microseconds * kUs));
  }

  Trace trace_;
  std::vector<std::vector<float>> compute_;
};

TEST(Replay, AMessageCostsLPlusTwoOPlusItsBytes) {
  EXPECT_NEAR(Script(2).message(0, 1, 2001).play().finish[1] / kUs, 1 + 2 * 0.5 + 1, kTolerance);
  EXPECT_NEAR(Script(5).message(0, 4, 2001).play().finish[4] / kUs, 10 + 2 * 1 + 2, kTolerance);
  EXPECT_NEAR(Script(2).message(0, 1, 40001).play().finish[1] / kUs, 1 + 2 * 0.5 + 3 + 10,
              kTolerance);
}

TEST(Replay, OnlyALongMessageHoldsItsSenderUp) {
  const Timeline eager = Script(2).message(0, 1, 100, 0, 500).play();
  EXPECT_NEAR(eager.finish[0] / kUs, 0.5, kTolerance);
  EXPECT_EQ(eager.sites[0].waiting, 0);
  const Timeline rendezvous = Script(2).message(0, 1, 40001, 0, 500).play();
  EXPECT_NEAR(rendezvous.finish[0] / kUs, 500 - 1 + 3 + 10, kTolerance);
  EXPECT_NEAR(rendezvous.sites[0].waiting / kUs, 499.5, kTolerance);
}

TEST(Replay, ALateSenderIsWaitingAndTheWireIsCommunication) {
  const Timeline timeline = Script(2).message(0, 1, 1, 300).play();
  EXPECT_NEAR(timeline.sites[1].waiting / kUs, 300, kTolerance);
  EXPECT_NEAR(timeline.sites[1].communication / kUs, 2, kTolerance);
}

TEST(Replay, RanksOfANodeShareItsAdapter) {
  const double alone = Script(8).message(0, 4, 1'000'001).play().finish[4];
  const Timeline both = Script(8).message(0, 4, 1'000'001).message(1, 5, 1'000'001).play();
  EXPECT_NEAR((std::max(both.finish[4], both.finish[5]) - alone) / kUs, 1000, kTolerance);
}

TEST(Replay, EveryRanksTimeIsAccountedFor) {
  std::mt19937 random(5);  // NOLINT(bugprone-random-generator-seed): the same cases in every run
  for (int trial = 0; trial < 20; ++trial) {
    Script script(9);
    double computed = 0;
    for (int i = 0; i < 100; ++i) {
      const std::uint32_t from = random() % 9;
      const std::array<double, 2> before{static_cast<double>(random() % 50),
                                         static_cast<double>(random() % 50)};
      script.message(from, (from + 1 + random() % 8) % 9, random() % 20000, before[0], before[1]);
      computed += before[0] + before[1];
    }
    const Timeline timeline = script.play();
    for (const SiteTime& site : timeline.sites)
      computed += (site.communication + site.waiting) / kUs;
    EXPECT_NEAR(std::reduce(timeline.finish.begin(), timeline.finish.end()) / kUs, computed, 0.01);
  }
}

double collective_us(const Machine& machine, const Collective& collective, Placement placement) {
  std::vector<std::uint32_t> members(placement.ranks);
  std::iota(members.begin(), members.end(), 0);
  std::vector<double> times(placement.ranks);
  CollectiveModel(machine, placement).play(collective, members, times);
  return std::ranges::max(times) / kUs;
}

TEST(Collectives, TakeTheRoundsOfTheirAlgorithms) {
  const Machine machine = round_machine();
  constexpr double kRound = 12;  // L + 2o between nodes
  const auto time = [&](CollectiveKind kind, std::uint64_t bytes, std::uint32_t ranks) {
    return collective_us(machine, {kind, 0, 0, bytes}, {ranks, 1});
  };
  EXPECT_NEAR(time(CollectiveKind::barrier, 0, 1000), 10 * kRound, 0.1);
  EXPECT_NEAR(time(CollectiveKind::bcast, 1, 64), 6 * kRound, 0.1);
  EXPECT_NEAR(time(CollectiveKind::allreduce, 1, 64), 6 * kRound, 0.1);
  // The odd rank hands its data in first, and gets the result while the last round is under way.
  EXPECT_NEAR(time(CollectiveKind::allreduce, 1, 65), 7 * kRound, 0.1);
  EXPECT_NEAR(time(CollectiveKind::alltoall, 1000, 16), 15 * (kRound + 1), 0.1);
  // A long vector crosses each rank's link about twice, however many ranks there are.
  EXPECT_NEAR(time(CollectiveKind::bcast, 64'000'000, 64), 2 * 63000, 1000);
}

TEST(Collectives, FollowAMeasuredTableWhereItApplies) {
  Machine machine = round_machine();
  const Collective allreduce{CollectiveKind::allreduce, 0, 0, 8};
  const double across_nodes = collective_us(machine, allreduce, {4, 1});
  machine.collectives.push_back({CollectiveKind::allreduce, 4, {8, 64}, {50, 70}});
  EXPECT_NEAR(collective_us(machine, allreduce, {4, 4}), 50, kTolerance);
  EXPECT_EQ(collective_us(machine, allreduce, {4, 1}), across_nodes);
}

// The nanoseconds of one of 10^8 executions of a block, which works on one array.
double block_ns(const Block& block, std::uint64_t array_bytes = 1024, std::uint32_t ranks = 1) {
  const Program program{
      .functions = {{}}, .blocks = {block}, .counters = {{{0, 1}}}, .object_bytes = {array_bytes}};
  const Trace trace{.ranks = std::vector<RankTrace>(ranks, {{{Kind::end, 0, 1}}, {0}}),
                    .segments = {{}, {{0, 100'000'000}}}};
  return price_computation(program, trace, round_machine(), {ranks, 4}).seconds[0][0] * 10;
}

TEST(ComputeModel, ABlockTakesAsLongAsItsTightestBound) {
  EXPECT_NEAR(block_ns({.core = {.cycles = 7, .instructions = 8}}), 7, 1e-4);
  EXPECT_NEAR(block_ns({.core = {.cycles = 7, .instructions = 40}}), 10, 1e-4);
  EXPECT_NEAR(block_ns({.core = {.cycles = 7, .divides = 3}}), 15, 1e-4);
  EXPECT_NEAR(block_ns({.core = {.cycles = 7}, .chain = {.forwards = 1, .adds = 2}}), 14, 1e-4);
  EXPECT_NEAR(block_ns({.core = {.cycles = 7, .library_calls = {"log", "unheard_of"}}}), 17, 1e-4);
}

TEST(ComputeModel, MemoryCostsByWorkingSetAndByNeighbours) {
  const Block streaming{.core = {.cycles = 2}, .traffic = {{0, 16, 0}}};
  EXPECT_NEAR(block_ns(streaming, 16 << 10), 2, 1e-4);
  EXPECT_NEAR(block_ns(streaming, 64 << 20), 16, 1e-4);
  EXPECT_NEAR(block_ns(streaming, 64 << 20, 2), 16, 1e-4);
  EXPECT_NEAR(block_ns(streaming, 64 << 20, 4), 32, 1e-4);
  EXPECT_NEAR(block_ns({.traffic = {{0, 0, 1}}}, 64 << 20), std::sqrt(1 * 10), 1e-4);
}

TEST(Scaling, FindsWhereRanksStopPayingAndWhatGrows) {
  const auto run = [](std::uint32_t ranks, double solve, double reduce) {
    return mpi::Run{.ranks = ranks,
                    .seconds = solve + reduce,
                    .costs = {{{"a.c", 1}, "", solve}, {{"a.c", 9}, "MPI_Reduce", reduce}}};
  };
  Prediction strong{.runs = {run(2, 32, 0), run(8, 8, 1), run(32, 2, 2), run(128, 0.5, 3)}};
  Prediction weak{.runs = {run(2, 32, 0), run(8, 32, 8)}};
  compare_runs(strong, false);
  compare_runs(weak, true);
  EXPECT_EQ(strong.last_paying, 32);
  EXPECT_DOUBLE_EQ(strong.runs[2].speedup, 8);
  EXPECT_DOUBLE_EQ(strong.runs[2].efficiency, 0.5);
  ASSERT_EQ(strong.growths.size(), 1);
  EXPECT_EQ(strong.growths[0].last.call, "MPI_Reduce");
  EXPECT_EQ(weak.last_paying, std::nullopt);
  EXPECT_DOUBLE_EQ(weak.runs[1].efficiency, 0.8);
}

}  // namespace
}  // namespace lanewise::mpi
