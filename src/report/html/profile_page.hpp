// The page of a profile. assets/profile/ draws it.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "findings/forecast.hpp"

namespace lanewise::report {

// What could not be had, such as a prediction or a graph, is left out, and the page says why.
// Returns those messages.
std::vector<std::string> write_profile_page(const std::filesystem::path& path,
                                            const profile::Profile& profile,
                                            const findings::Assessment& assessment,
                                            const findings::Forecast& forecast);

}  // namespace lanewise::report
