// Finds the lines of a profile that waste most, and ranks them.
//
// Unlike things are ranked on one scale, "work": warp instructions, plus kWorkPerPass for each
// sector and wavefront. It orders findings, and is no prediction of time.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "findings/advice.hpp"
#include "profile/profile.hpp"
#include "profile/summary.hpp"

namespace lanewise::findings {

// A multiprocessor issues four warp instructions in the cycle that a wavefront takes, and its share
// of the L2 cache's bandwidth is of the order of a sector a cycle.
inline constexpr double kWorkPerPass = 4;

double work_of(const profile::Metrics& metrics);

enum class WasteKind : std::uint8_t {
  divergence,
  partial_warps,
  uncoalesced,
  bank_conflict,
  local_memory
};

// The enumerator's own name.
std::string_view name_of(WasteKind kind);

struct Waste {
  WasteKind kind = WasteKind::divergence;
  double work = 0;
  Explanation explanation;
};

struct WastefulLine {
  std::size_t kernel = 0;  // into Profile::kernels
  profile::ChargedLine place;
  double work = 0;
  std::vector<Waste> wastes;  // the largest first
};

// All that a report of a profile shows.
struct Assessment {
  std::vector<profile::KernelSummary> kernels;  // one for each of the profile's
  std::vector<WastefulLine> lines;              // the most wasteful first
  double work = 0;                              // of all kernels
};

Assessment assess(const profile::Profile& profile);

}  // namespace lanewise::findings
