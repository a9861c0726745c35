#include "target/compiler_inputs.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <set>

#include "support/file.hpp"
#include "support/library_file.hpp"
#include "support/process.hpp"
#include "support/text.hpp"
#include "toolchain/tool_cache.hpp"
#include "toolchain/tools.hpp"

namespace lanewise::target {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kLongestIncludeName = 4;  // in parts of a path

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::set<fs::path> searched_folders(const std::vector<std::string>& flags) {
  std::set<fs::path> folders;
  for (const std::string_view flag : flags) {
    if (!flag.starts_with("-I")) continue;
    for (const std::string_view folder : split(flag.substr(2), ',')) folders.emplace(folder);
  }
  return folders;
}

}  // namespace

std::string identity_of(const fs::path& program) {
  const fs::path path = fs::canonical(program);
  return fmt::format("{} {} {}", path.string(), fs::file_size(path),
                     fs::last_write_time(path).time_since_epoch().count());
}

std::string compilation_key(const fs::path& source, const toolchain::CompileOptions& options) {
  const std::optional<fs::path> host_compiler = find_program("gcc");
  std::vector<std::string> key{identity_of(toolchain::require_tool(toolchain::Tool::nvcc)),
                               host_compiler ? identity_of(*host_compiler) : "", source,
                               std::to_string(options.architecture)};
  for (const char* name : {"NVCC_CCBIN", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "CPATH",
                           "CPLUS_INCLUDE_PATH", "LIBRARY_PATH"}) {
    key.push_back(variable(name));
  }
  key.insert(key.end(), options.flags.begin(), options.flags.end());
  for (const fs::path& folder : searched_folders(options.flags)) {
    key.push_back(fs::current_path() / folder);
  }
  return join(key, "\n");
}

bool are_self_contained(const std::vector<std::string>& flags) {
  static constexpr std::string_view kStarts =
      "-D -U -I -O -std= --std= -G -rdc= -arch= -use_fast_math --use_fast_math --expt- "
      "--extended-lambda -w";
  const auto known = [starts = split(kStarts, ' ')](const std::string& flag) {
    return flag != "-I" && std::ranges::any_of(starts, [&](std::string_view start) {
             return flag.starts_with(start);
           });
  };
  return std::ranges::all_of(flags, known) && variable("NVCC_PREPEND_FLAGS").empty() &&
         variable("NVCC_APPEND_FLAGS").empty();
}

std::string fingerprint(const std::vector<std::string>& inputs,
                        const std::vector<std::string>& flags) {
  std::set<fs::path> folders = searched_folders(flags);
  for (const std::string& input : inputs) {
    if (!is_library_file(input)) folders.insert(fs::path(input).parent_path());
  }
  std::string state;
  for (const std::string& input : inputs) {
    state += toolchain::digest(read_file(input));
    fs::path above = input;
    fs::path name;
    for (std::size_t parts = 0; parts < kLongestIncludeName && above.has_filename(); ++parts) {
      name = name.empty() ? above.filename() : above.filename() / name;
      above = above.parent_path();
      for (const fs::path& folder : folders) {
        state += access((folder / name).c_str(), F_OK) == 0 ? '1' : '0';
      }
    }
  }
  return toolchain::digest(state);
}

// Files are stamped by a clock that lags this one by up to a tick.
fs::file_time_type file_clock_now() {
  return fs::file_time_type::clock::now() - std::chrono::milliseconds(10);
}

bool are_settled(const std::vector<std::string>& inputs, fs::file_time_type started) {
  return !inputs.empty() && std::ranges::all_of(inputs, [&](const std::string& input) {
    std::error_code missing;
    return fs::last_write_time(input, missing) < started && !missing;
  });
}

bool are_repeatable(const std::vector<std::string>& inputs) {
  return std::ranges::none_of(inputs, [](const std::string& input) {
    if (is_library_file(input)) return false;
    const std::string text = read_file(input);
    return std::ranges::any_of(
        std::array{"__TIME", "__DATE__", "__has_include", ".incbin"},
        [&](const char* word) { return text.find(word) != std::string::npos; });
  });
}

}  // namespace lanewise::target
