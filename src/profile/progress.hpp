// Shows that a long run is alive, if standard error is a terminal. The target shares that terminal,
// so nothing is left half-written on it while the target's own code runs.
#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <string>

#include "engine/launch.hpp"

namespace lanewise::profile {

// Safe to use from several threads.
class ProgressDisplay {
 public:
  ProgressDisplay();

  bool enabled() const { return enabled_; }

  // During a long launch: a status at the cursor, which `clear` removes.
  void show(const std::string& kernel, std::uint64_t launch, const engine::Progress& progress);
  void clear();

  // Between launches: a line that stays, at growing intervals, for runs of many short launches.
  void finished(std::uint64_t launches);

 private:
  using Clock = std::chrono::steady_clock;

  const bool enabled_;
  const Clock::time_point start_ = Clock::now();
  std::mutex mutex_;
  bool shown_ = false;
  Clock::time_point last_sign_ = start_;
  std::chrono::seconds interval_{5};
};

}  // namespace lanewise::profile
