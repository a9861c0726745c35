// The folder in which a target's processes leave captured launches: Settings::capture.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "profile/capture.hpp"
#include "profile/module_text.hpp"
#include "profile/settings.hpp"

namespace lanewise::profile {

inline constexpr std::uint64_t kMaxCaptureFolderBytes = std::uint64_t{4} << 30;

// Of the texts alone, so that copies of one program have the same.
std::string key_of(const ModuleText& module);

// Whether the settings ask for a kernel's launch of this ordinal. They are 0, 1, 3, 7 and so on,
// since the launches of an iterative program change as it goes.
bool wants_capture(const Settings& settings, std::uint64_t ordinal);

// `number` counts the launches of all processes. Throws InputError, also if the launch or the
// folder is over its limit.
void save_launch(const std::filesystem::path& folder, const std::string& module_key,
                 std::uint64_t number, std::uint64_t ordinal, const engine::Program& program,
                 const engine::Kernel& kernel, const engine::Launch& launch);

// The first `most` of a kernel's, in the order in which they ran.
std::vector<CapturedLaunch> saved_launches(const std::filesystem::path& folder,
                                           const std::string& module_key, ptx::FunctionId kernel,
                                           std::size_t most);

}  // namespace lanewise::profile
