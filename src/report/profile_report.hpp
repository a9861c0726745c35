// Views of a profile: the lines that waste most, then the kernels, then their lines.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "findings/waste.hpp"
#include "profile/profile.hpp"
#include "report/terminal.hpp"
#include "support/json.hpp"

namespace lanewise::report {

struct ProfileView {
  std::optional<std::uint32_t> top;  // how many findings; by default the few that matter
  bool all_lines = false;            // every kernel with every line, and not the busiest few
  bool show_messages = false;        // for a saved profile; a run has printed its own
};

std::string profile_report(const profile::Profile& profile, const findings::Assessment& assessment,
                           const Terminal& terminal, const ProfileView& view);

// What --json writes. docs/profile.md lists its keys.
Json profile_document(const profile::Profile& profile, const findings::Assessment& assessment);

// "<<<64, 256>>>", of the shape that ran the most threads, and how many others there are.
std::string describe_shapes(const std::vector<profile::LaunchShape>& shapes);

// What a reader should know: that counts are incomplete, or source lines missing or stale.
std::vector<std::string> profile_notes(const profile::Profile& profile,
                                       const findings::Assessment& assessment);

// A line on how the target ended, if that was not by itself with status 0; otherwise empty.
std::string describe_ending(const profile::RunInfo& run);

}  // namespace lanewise::report
