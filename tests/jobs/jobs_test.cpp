#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <deque>
#include <latch>
#include <mutex>

#include "jobs/parallel.hpp"
#include "jobs/ranks.hpp"
#include "support/error.hpp"

namespace lanewise::jobs {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(ForEachIndex, DoesEachItemOnce) {
  for (const unsigned threads : {0U, 1U, 7U}) {
    std::vector<int> done(100);
    for_each_index(done.size(), threads, [&](std::size_t index) { ++done[index]; });
    EXPECT_THAT(done, Each(1));
  }
  for_each_index(0, 4, [](std::size_t) { FAIL(); });
}

TEST(ForEachIndex, ThrowsTheLowestFailureAndStartsNoMore) {
  std::latch all_running(3);
  std::atomic<int> started = 0;
  const auto work = [&](std::size_t index) {
    ++started;
    all_running.arrive_and_wait();
    throw std::runtime_error(std::to_string(index));
  };
  EXPECT_THAT([&] { for_each_index(50, 3, work); },
              testing::ThrowsMessage<std::runtime_error>(testing::StrEq("0")));
  EXPECT_EQ(started, 3);
}

// Threads stand for ranks here. The tests of `sweep` use mpirun.
struct Mailboxes {
  std::mutex mutex;
  std::vector<std::deque<Link::Message>> of_rank;
};

class ThreadLink final : public Link {
 public:
  ThreadLink(Mailboxes& boxes, int rank) : boxes_(boxes), rank_(rank) {}

  int rank() const override { return rank_; }
  int size() const override { return static_cast<int>(boxes_.of_rank.size()); }
  void close() override {}

  void send(int receiver, std::string bytes) override {
    const std::scoped_lock lock(boxes_.mutex);
    boxes_.of_rank[receiver].push_back({rank_, std::move(bytes)});
  }

  std::optional<Message> poll() override {
    const std::scoped_lock lock(boxes_.mutex);
    std::deque<Message>& box = boxes_.of_rank[rank_];
    if (box.empty()) return std::nullopt;
    Message message = box.front();
    box.pop_front();
    return message;
  }

 private:
  Mailboxes& boxes_;
  int rank_;
};

// What each of three ranks throws.
std::vector<std::string> errors_of(const std::function<void(Ranks&, int rank)>& command) {
  Mailboxes boxes;
  boxes.of_rank.resize(3);
  std::vector<std::string> errors(3);
  for_each_index(3, 3, [&](int rank) {
    ThreadLink link(boxes, rank);
    try {
      Ranks(&link).run([&](Ranks& ranks) {
        command(ranks, rank);
        return 0;
      });
    } catch (const InputError& error) {
      errors[rank] = error.what();
    }
  });
  return errors;
}

std::string awkward_result(std::size_t index) {
  return std::string(index % 3, '\0') + "\n\xFF" + std::to_string(index);
}

TEST(Ranks, AllWorkAndAllGetEveryResultInOrder) {
  const std::vector<std::string> alone = Ranks().map(20, 1, awkward_result);
  ASSERT_EQ(alone.at(4), awkward_result(4));
  std::latch all_working(6);  // which takes two threads of each rank
  std::atomic<int> done = 0;
  std::vector<std::string> told(20);
  const auto work = [&](std::size_t index) {
    if (index < 6) all_working.arrive_and_wait();
    ++done;
    return awkward_result(index);
  };
  const auto errors = errors_of([&](Ranks& ranks, int) {
    EXPECT_EQ(
        ranks.map(20, 2, work, [&](std::size_t i, const std::string& text) { told[i] += text; }),
        alone);
    EXPECT_THAT(ranks.map(0, 2, work), testing::IsEmpty());
    EXPECT_EQ(ranks.map(20, 1, awkward_result), alone);
  });
  EXPECT_THAT(errors, Each(""));
  EXPECT_EQ(done, 20);
  EXPECT_EQ(told, alone);
}

TEST(Ranks, TheLeaderAloneReportsAFailureOfAnyRank) {
  const InputError failure({"spec.toml", 3}, "bad", "mend it");
  for (const int failing : {0, 2}) {
    std::latch all_working(3);
    const auto in_an_item = [&](Ranks& ranks, int rank) {
      ranks.map(3, 1, [&](std::size_t) -> std::string {
        all_working.arrive_and_wait();
        return rank == failing ? throw InputError(failure) : "";
      });
      ADD_FAILURE() << "rank " << rank << " went on";
    };
    const auto before_the_work = [&](Ranks& ranks, int rank) {
      if (rank == failing) throw InputError(failure);
      ranks.map(3, 1, awkward_result);
    };
    EXPECT_THAT(errors_of(in_an_item), ElementsAre(failure.what(), "", ""));
    EXPECT_THAT(errors_of(before_the_work), ElementsAre(failure.what(), "", ""));
  }
}

TEST(Ranks, DifferentWorkIsAnError) {
  const auto refused = ElementsAre(HasSubstr("not given the same work"), "", "");
  EXPECT_THAT(errors_of([](Ranks& ranks, int rank) { ranks.map(4 + rank, 1, awkward_result); }),
              refused);
  EXPECT_THAT(errors_of([](Ranks& ranks, int rank) {
                ranks.map(4, 1, awkward_result, {}, rank == 1 ? "other" : "same");
              }),
              refused);
  EXPECT_THAT(errors_of([](Ranks& ranks, int rank) {
                if (rank != 0) ranks.map(4, 1, awkward_result);
              }),
              refused);
}

}  // namespace
}  // namespace lanewise::jobs
