// Runs a launch so that it can be priced: counted, and with a few of its blocks followed.
#pragma once

#include <optional>

#include "engine/launch.hpp"
#include "profile/profile.hpp"

namespace lanewise::profile {

// Whether a launch has to leave its results in memory.
enum class Output : std::uint8_t {
  needed,
  unread,  // a large launch of independent blocks runs only some, and its counts are scaled up
};

struct TracedLaunch {
  engine::LaunchResult result;
  std::optional<LaunchSample> sample;  // none after a fault
};

// As engine::run, but it adds a listener and sets the blocks. The launch must have counters.
TracedLaunch run_traced(const engine::Kernel& kernel, engine::Launch launch, Output output);

struct Measurement {
  engine::LaunchResult result;
  KernelProfile kernel;  // of this one launch, and of the kernel's own module
};

Measurement measure(const engine::Kernel& kernel, engine::Launch launch,
                    Output output = Output::needed);

}  // namespace lanewise::profile
