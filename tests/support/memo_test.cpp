#include "support/memo.hpp"

#include <gtest/gtest.h>

#include <atomic>
#include <future>
#include <vector>

namespace lanewise {
namespace {

std::size_t own_weight(int value) { return value; }

TEST(Memo, MakesAValueOnceAndHoldsUpNoOtherKey) {
  Memo<int> memo(100);
  std::promise<void> started;
  std::promise<void> other_is_made;
  std::atomic<int> made = 0;
  const auto slow = [&] {
    started.set_value();
    other_is_made.get_future().wait();
    return ++made;
  };
  std::vector<std::future<int>> results(4);
  for (std::future<int>& result : results)
    result = std::async(std::launch::async, [&] { return *memo.get("slow", slow, own_weight); });
  started.get_future().wait();
  EXPECT_EQ(*memo.get("other", [] { return 7; }, own_weight), 7);
  other_is_made.set_value();
  for (std::future<int>& result : results) EXPECT_EQ(result.get(), 1);
}

TEST(Memo, ForgetsFailuresAndWhatWasUsedLeastRecently) {
  Memo<int> memo(10);
  const auto get = [&](const char* key, int value) {
    return *memo.get(key, [&] { return value < 0 ? throw std::exception() : value; }, own_weight);
  };
  EXPECT_THROW(get("a", -1), std::exception);
  EXPECT_EQ(get("a", 4), 4);
  EXPECT_EQ(get("b", 5), 5);
  EXPECT_EQ(get("a", 1), 4);
  EXPECT_EQ(get("c", 6), 6);
  EXPECT_EQ(get("a", 1), 4);
  EXPECT_EQ(get("b", 50), 50);
  EXPECT_EQ(get("b", 1), 50);
  EXPECT_EQ(get("a", 1), 1);
}

}  // namespace
}  // namespace lanewise
