#include "toolchain/tools.hpp"

#include <fmt/core.h>

#include <array>
#include <cstdlib>
#include <vector>

#include "support/error.hpp"
#include "support/process.hpp"

namespace lanewise::toolchain {
namespace {

namespace fs = std::filesystem;

struct ToolNames {
  const char* program;
  const char* variable;
};

constexpr std::array<ToolNames, 3> kTools{{
    {"nvcc", "LANEWISE_NVCC"},
    {"ptxas", "LANEWISE_PTXAS"},
    {"nvdisasm", "LANEWISE_NVDISASM"},
}};

const ToolNames& names_of(Tool tool) { return kTools.at(static_cast<std::size_t>(tool)); }

std::string environment(const char* variable) {
  const char* value = std::getenv(variable);
  return value == nullptr ? "" : value;
}

// scripts/setup.sh installs a tool only where the machine's own will not do, so its come first.
std::vector<fs::path> candidates(const std::string& program) {
  std::vector<fs::path> paths;
  for (const fs::path& root : {installation_root(), fs::path(LANEWISE_SETUP_DIRECTORY)}) {
    paths.push_back(root / "cuda/bin" / program);
    paths.push_back(root / "tools" / program);
  }
  paths.emplace_back(program);
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    const fs::path root = environment(variable);
    if (!root.empty()) paths.push_back(root / "bin" / program);
  }
  paths.push_back(fs::path("/usr/local/cuda/bin") / program);
  return paths;
}

}  // namespace

std::string_view name_of(Tool tool) { return names_of(tool).program; }

fs::path require_tool(Tool tool) {
  const ToolNames& names = names_of(tool);
  if (const std::string chosen = environment(names.variable); !chosen.empty()) {
    if (std::optional<fs::path> path = find_program(chosen)) return *path;
    throw InputError({}, fmt::format("{} is '{}', which is not a program", names.variable, chosen),
                     fmt::format("set it to the path of {}, or unset it", names.program));
  }
  for (const fs::path& candidate : candidates(names.program)) {
    if (std::optional<fs::path> path = find_program(candidate.string())) return *path;
  }
  throw InputError({}, fmt::format("cannot find {}", names.program),
                   fmt::format("run `make setup` in Lanewise's folder, put CUDA 13's bin folder on "
                               "PATH, or set {} to the program",
                               names.variable));
}

std::string tool_version(const fs::path& program) {
  // "Cuda compilation tools, release 13.0, V13.0.88"
  const std::string output = capture_process({{program.string(), "--version"}}).output;
  constexpr std::string_view kMark = ", V";
  const std::size_t mark = output.find(kMark, output.find("release "));
  if (mark == std::string::npos) {
    throw InputError({program.string()}, "does not give a CUDA version when asked with --version",
                     "use the program from NVIDIA's CUDA 13 toolkit");
  }
  const std::size_t start = mark + kMark.size();
  return output.substr(start, output.find_first_not_of("0123456789.", start) - start);
}

}  // namespace lanewise::toolchain
