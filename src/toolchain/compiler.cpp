#include "toolchain/compiler.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <sstream>

#include "support/error.hpp"
#include "support/file.hpp"
#include "support/process.hpp"
#include "toolchain/preprocessor.hpp"
#include "toolchain/tools.hpp"

namespace lanewise::toolchain {
namespace {

namespace fs = std::filesystem;

// nvcc pastes file names into shell commands, between double quotes.
std::string path_argument(const fs::path& path) {
  const std::string text = path.string();
  if (const std::size_t bad = text.find_first_of("$`\"\\\n"); bad != std::string::npos) {
    throw InputError({text}, fmt::format("nvcc cannot take a path with '{}' in it", text[bad]),
                     "rename the file or its folder");
  }
  return text.starts_with('-') ? "./" + text : text;
}

bool has_flag(const CompileOptions& options, std::initializer_list<std::string_view> names) {
  return std::ranges::any_of(options.flags, [&](std::string_view flag) {
    return std::ranges::find(names, flag.substr(0, flag.find('='))) != names.end();
  });
}

// The place of an error as nvcc's front end writes it, "a.cu(3): error", or as the host compiler
// does, "a.cu:3:10: fatal error".
std::optional<Location> place_of_error(std::string_view line) {
  if (line.find("error") == std::string_view::npos) return std::nullopt;
  for (std::size_t at = 0; (at = line.find_first_of("(:", at)) != std::string_view::npos; ++at) {
    std::uint32_t number = 0;
    const auto [end, error] =
        std::from_chars(line.data() + at + 1, line.data() + line.size(), number);
    const std::string_view rest = line.substr(end - line.data());
    if (error == std::errc() && rest.starts_with(line[at] == '(' ? "): " : ":")) {
      return Location{std::string(line.substr(0, at)), number};
    }
  }
  return std::nullopt;
}

InputError compile_error(const fs::path& source, const ProcessResult& result) {
  std::string messages = result.errors + result.output;
  messages.erase(messages.find_last_not_of('\n') + 1);
  if (messages.empty()) messages = fmt::format("(no message; exit status {})", result.status);
  std::optional<Location> place;
  std::istringstream lines(messages);
  for (std::string line; !place && std::getline(lines, line);) place = place_of_error(line);
  return {place.value_or(Location{source.string()}), "nvcc failed:\n" + messages};
}

void run_nvcc(const std::vector<fs::path>& sources, const fs::path& output,
              const std::vector<std::string>& mode, const CompileOptions& options) {
  if (sources.empty()) throw InternalError("nvcc was given no source");
  std::vector<std::string> arguments{require_tool(Tool::nvcc).string(), "-o",
                                     path_argument(output)};
  arguments.insert(arguments.end(), mode.begin(), mode.end());
  if (!has_flag(options, {"-G", "--device-debug"})) arguments.emplace_back("-lineinfo");
  if (!has_flag(options, {"-arch", "--gpu-architecture", "-gencode", "--generate-code"})) {
    arguments.push_back(fmt::format("-arch=compute_{}", options.architecture));
  }
  for (const fs::path& source : sources) {
    std::error_code ignored;
    if (!fs::is_regular_file(source, ignored)) {
      throw InputError({source.string()}, "no such file", "check the path");
    }
    arguments.push_back(path_argument(source));
  }
  // After the sources, where the linker wants libraries.
  arguments.insert(arguments.end(), options.flags.begin(), options.flags.end());
  const ProcessResult result = capture_process({arguments});
  if (result.status != 0) throw compile_error(sources.front(), result);
}

}  // namespace

std::string compile_to_ptx(const fs::path& source, const CompileOptions& options) {
  const TemporaryDirectory directory;
  const fs::path output = directory.path() / "out.ptx";
  run_nvcc({source}, output, {"-ptx"}, options);
  return read_text_file(output);
}

std::string preprocess(const fs::path& source, const CompileOptions& options) {
  const TemporaryDirectory directory;
  const fs::path output = directory.path() / "out.ii";
  run_nvcc({source}, output, {"-E"}, options);
  return read_file(output);
}

void compile_to_executable(const std::vector<fs::path>& sources, const fs::path& executable,
                           const CompileOptions& options) {
  run_nvcc(sources, executable, {"-cudart", "shared"}, options);
}

}  // namespace lanewise::toolchain
