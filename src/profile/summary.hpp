// A kernel's counts, summed by line and by class of instruction.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "profile/attribution.hpp"
#include "profile/metrics.hpp"
#include "profile/profile.hpp"
#include "ptx/opcodes.hpp"

namespace lanewise::profile {

struct LineSummary {
  Location where;
  Metrics metrics;  // of the instructions charged to this line
  // With those of the user's functions that were inlined here, if any were.
  std::optional<Metrics> inclusive;
};

struct KernelSummary {
  Metrics metrics;
  std::array<std::uint64_t, ptx::kInstructionClasses> mix{};  // warp instructions
  std::vector<LineSummary> lines;                             // by file and line
  bool has_line_information = false;
};

KernelSummary summarize(const Profile& profile, const KernelProfile& kernel,
                        const Attribution& attribution);

}  // namespace lanewise::profile
