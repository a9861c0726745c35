// What the session adds to a launch, in time and memory: a million launches of a one-instruction
// kernel, each with a shape of its own, with counting off and on.
#include <fmt/core.h>
#include <sys/resource.h>

#include <chrono>

#include "profile/collect.hpp"
#include "profile/session.hpp"
#include "support/file.hpp"

namespace {

using namespace lanewise;

constexpr std::uint32_t kLaunches = 1'000'000;
constexpr const char* kPtx =
    ".version 8.0\n.target sm_80\n.address_size 64\n.entry empty() { ret; }\n";

void measure(bool counting) {
  const TemporaryDirectory folder;
  engine::DeviceMemory memory;
  profile::Session session({.threads = 1, .counting = counting, .spool = folder.path()});
  const auto program = session.load({{"empty.ptx", kPtx}}, memory);
  const engine::Kernel& kernel = program->kernel("empty");

  const auto start = std::chrono::steady_clock::now();
  for (std::uint32_t i = 0; i < kLaunches; ++i) {
    session.launch(kernel, {.block = {1 + i % 32}, .dynamic_shared_bytes = i / 32});
  }
  const std::chrono::duration<double, std::micro> elapsed =
      std::chrono::steady_clock::now() - start;

  const profile::Profile profile = collect(profile::Spool(folder.path()));
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  fmt::print("counting {:3}: {:.2f} us a launch, {} launches counted, peak memory {:.1f} MB\n",
             counting ? "on" : "off", elapsed.count() / kLaunches,
             profile.kernels.empty() ? 0 : profile.kernels.front().totals.launches,
             static_cast<double>(usage.ru_maxrss) * 1024 / 1e6);
}

}  // namespace

int main() {
  measure(false);
  measure(true);
}
