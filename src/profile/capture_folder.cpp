#include "profile/capture_folder.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "support/kernel_filter.hpp"

namespace lanewise::profile {
namespace {

namespace fs = std::filesystem;

std::string prefix_of(const std::string& module_key, ptx::FunctionId kernel) {
  return fmt::format("{}-{}-", module_key, kernel);
}

std::uint64_t room_in(const fs::path& folder) {
  std::uint64_t used = 0;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::uint64_t bytes = entry.file_size(error);
    if (!error) used += bytes;
  }
  return kMaxCaptureFolderBytes - std::min(used, kMaxCaptureFolderBytes);
}

}  // namespace

std::string key_of(const ModuleText& module) {
  std::size_t hash = 0;
  std::size_t bytes = 0;
  for (const auto* texts : {&module.units, &module.replacements}) {
    for (const PtxText& text : *texts) {
      hash = 31 * hash + std::hash<std::string>()(text.text);
      bytes += text.text.size();
    }
  }
  return fmt::format("{:x}-{:x}", hash, bytes);
}

bool wants_capture(const Settings& settings, std::uint64_t ordinal) {
  return !settings.capture.empty() && std::has_single_bit(ordinal + 1) &&
         static_cast<unsigned>(std::countr_zero(ordinal + 1)) < settings.captures_per_kernel;
}

void save_launch(const fs::path& folder, const std::string& module_key, std::uint64_t number,
                 std::uint64_t ordinal, const engine::Program& program,
                 const engine::Kernel& kernel, const engine::Launch& launch) {
  std::optional<CapturedLaunch> captured =
      capture(program, kernel, launch, std::min(kMaxCaptureBytes, room_in(folder)));
  if (!captured) {
    throw InputError({},
                     fmt::format("a launch of {} was not captured: one may reach {} GiB of memory, "
                                 "and all of them {} GiB",
                                 plain_name(kernel.definition().name), kMaxCaptureBytes >> 30,
                                 kMaxCaptureFolderBytes >> 30),
                     "give the program a smaller input, or choose kernels with --kernel");
  }
  captured->ordinal = ordinal;
  write_capture(folder / fmt::format("{}{:020}", prefix_of(module_key, kernel.function), number),
                *captured);
}

std::vector<CapturedLaunch> saved_launches(const fs::path& folder, const std::string& module_key,
                                           ptx::FunctionId kernel, std::size_t most) {
  const std::string prefix = prefix_of(module_key, kernel);
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.path().filename().string().starts_with(prefix)) files.push_back(entry.path());
  }
  std::ranges::sort(files);
  files.resize(std::min(files.size(), most));
  std::vector<CapturedLaunch> launches;
  launches.reserve(files.size());
  for (const fs::path& file : files) launches.push_back(read_capture(file));
  return launches;
}

}  // namespace lanewise::profile
