#include "profile/progress.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "support/kernel_filter.hpp"
#include "support/text.hpp"

namespace lanewise::profile {
namespace {

constexpr std::chrono::seconds kQuietStart{1};
constexpr std::chrono::seconds kLongestInterval{60};
constexpr std::size_t kNameWidth = 32;

bool on_terminal() {
  const char* type = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && (type == nullptr || std::string_view(type) != "dumb");
}

}  // namespace

ProgressDisplay::ProgressDisplay() : enabled_(on_terminal()) {}

void ProgressDisplay::show(const std::string& kernel, std::uint64_t launch,
                           const engine::Progress& progress) {
  const std::scoped_lock lock(mutex_);
  if (Clock::now() - start_ < kQuietStart) return;
  const std::string text =
      fmt::format("lanewise: launch {}, {}: {} of {} blocks, {:.0f} s", with_commas(launch),
                  plain_name(kernel).substr(0, kNameWidth), with_commas(progress.blocks_done),
                  with_commas(progress.blocks), progress.elapsed.count());
  // Save the cursor, turn wrapping off, write, erase the rest, and put both back.
  std::fputs(("\0337\033[?7l" + text + "\033[K\033[?7h\0338").c_str(), stderr);
  shown_ = true;
  last_sign_ = Clock::now();
}

void ProgressDisplay::clear() {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(shown_, false)) std::fputs("\033[K", stderr);
}

void ProgressDisplay::finished(std::uint64_t launches) {
  if (!enabled_) return;
  clear();
  const std::scoped_lock lock(mutex_);
  const Clock::time_point now = Clock::now();
  if (now - last_sign_ < interval_) return;
  const std::chrono::duration<double> elapsed = now - start_;
  const std::string line = fmt::format("lanewise: {} in {:.0f} s\n",
                                       counted(launches, "launch", "launches"), elapsed.count());
  std::fputs(line.c_str(), stderr);
  last_sign_ = now;
  interval_ = std::min(2 * interval_, kLongestInterval);
}

}  // namespace lanewise::profile
