// What `--html` does for `profile` and `report`.
#pragma once

#include <filesystem>
#include <string>

#include "findings/waste.hpp"

namespace lanewise::cli {

// `gpus` is a list with commas, whose first is explained. If it is empty, that is the profile's own
// GPU, and the kernels that take longest are compared on all the built-in ones.
void write_profile_page(const std::filesystem::path& path, const profile::Profile& profile,
                        const findings::Assessment& assessment, const std::string& gpus = {});

}  // namespace lanewise::cli
