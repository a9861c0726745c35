#include "target/build_cache.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <set>
#include <utility>

#include "support/error.hpp"
#include "support/file.hpp"
#include "support/json.hpp"
#include "support/library_file.hpp"
#include "support/process.hpp"
#include "support/text.hpp"
#include "toolchain/tools.hpp"

namespace lanewise::target {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMaxEntries = 64;
constexpr std::size_t kLongestIncludeName = 4;  // in parts of a path

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::string digest(std::string_view bytes) {
  return fmt::format("{:016x}{:x}", std::hash<std::string_view>()(bytes), bytes.size());
}

bool is_cacheable(const std::vector<std::string>& flags) {
  static constexpr std::array kSelfContained{"-D",
                                             "-U",
                                             "-I",
                                             "-O",
                                             "-std=",
                                             "-G",
                                             "-rdc=",
                                             "-arch=",
                                             "-use_fast_math",
                                             "--use_fast_math",
                                             "--expt-",
                                             "--extended-lambda",
                                             "-w"};
  const auto known = [](const std::string& flag) {
    return std::ranges::any_of(kSelfContained,
                               [&](const char* start) { return flag.starts_with(start); });
  };
  return std::ranges::all_of(flags, known) && variable("NVCC_PREPEND_FLAGS").empty() &&
         variable("NVCC_APPEND_FLAGS").empty();
}

std::string identity_of(const std::optional<fs::path>& program) {
  if (!program) return "";
  const fs::path path = fs::canonical(*program);
  return fmt::format("{} {} {}", path.string(), fs::file_size(path),
                     fs::last_write_time(path).time_since_epoch().count());
}

// The files of a rule for make, in which a backslash protects a space or continues a line.
std::vector<std::string> prerequisites_of(const std::string& rule) {
  std::set<std::string> files;
  std::string name;
  const std::size_t colon = rule.find(" : ");
  for (std::size_t at = colon == std::string::npos ? colon : colon + 3; at < rule.size(); ++at) {
    if (rule.compare(at, 2, "\\ ") == 0) {
      name += rule[++at];
    } else if (rule[at] != ' ' && rule[at] != '\n' && rule.compare(at, 2, "\\\n") != 0) {
      name += rule[at];
    } else if (!name.empty()) {
      files.insert(std::exchange(name, ""));
    }
  }
  if (!name.empty()) files.insert(name);
  return {files.begin(), files.end()};
}

class Entry {
 public:
  Entry(const fs::path& cache, const fs::path& source, const toolchain::CompileOptions& options)
      : folder_(cache / "programs") {
    std::vector<std::string> key{identity_of(toolchain::require_tool(toolchain::Tool::nvcc)),
                                 identity_of(find_program("gcc")),
                                 identity_of("/proc/self/exe"),
                                 fs::current_path(),
                                 source,
                                 std::to_string(options.architecture)};
    for (const char* name : {"NVCC_CCBIN", "CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH"}) {
      key.push_back(variable(name));
    }
    for (const std::string& flag : options.flags) {
      key.push_back(flag);
      if (!flag.starts_with("-I")) continue;
      for (const auto folder : split(std::string_view(flag).substr(2), ','))
        searched_.emplace(folder);
    }
    path_ = folder_ / digest(join(key, "\n"));
  }

  // The file is a line of JSON, and then the program.
  bool restore(const fs::path& executable) const {
    if (!fs::exists(path_)) return false;
    const std::string bytes = read_file(path_);
    const std::string_view program = std::string_view(bytes).substr(bytes.find('\n') + 1);
    const Json manifest = Json::parse(bytes.substr(0, bytes.find('\n')));
    std::vector<std::string> inputs;
    for (const Json& input : manifest.at("inputs").elements()) inputs.push_back(input.string());
    if (manifest.at("program").string() != digest(program) ||
        manifest.at("fingerprint").string() != fingerprint(inputs)) {
      return false;
    }
    write_file_atomically(executable, program);
    fs::permissions(executable, fs::perms::owner_all);
    fs::last_write_time(path_, fs::file_time_type::clock::now());
    return true;
  }

  void store(const fs::path& executable, const std::vector<std::string>& inputs,
             fs::file_time_type started) const {
    const std::string print = fingerprint(inputs);
    const auto unsettled = [&](const std::string& input) {
      if (fs::last_write_time(input) >= started) return true;  // nvcc may have read it before
      if (is_library_file(input)) return false;
      const std::string text = read_file(input);
      return std::ranges::any_of(
          std::array{"__TIME", "__DATE__", "__has_include", ".incbin"},
          [&](const char* word) { return text.find(word) != std::string::npos; });
    };
    if (inputs.empty() || std::ranges::any_of(inputs, unsettled)) return;
    const std::string program = read_file(executable);
    const Json manifest =
        Json::object({{"inputs", inputs}, {"fingerprint", print}, {"program", digest(program)}});
    fs::create_directories(folder_);
    write_file_atomically(path_, manifest.dump(false) + "\n" + program);
    evict();
  }

 private:
  // The inputs' contents, and which of their names exist in the user's folders.
  std::string fingerprint(const std::vector<std::string>& inputs) const {
    std::set<fs::path> folders = searched_;
    for (const std::string& input : inputs) {
      if (!is_library_file(input)) folders.insert(fs::path(input).parent_path());
    }
    std::string state;
    for (const std::string& input : inputs) {
      state += digest(read_file(input));
      fs::path above = input;
      fs::path name;
      for (std::size_t parts = 0; parts < kLongestIncludeName && above.has_filename(); ++parts) {
        name = name.empty() ? above.filename() : above.filename() / name;
        above = above.parent_path();
        for (const fs::path& folder : folders)
          state += access((folder / name).c_str(), F_OK) == 0 ? '1' : '0';
      }
    }
    return digest(state);
  }

  void evict() const {
    std::vector<std::pair<fs::file_time_type, fs::path>> entries;
    for (const auto& entry : fs::directory_iterator(folder_))
      entries.emplace_back(entry.last_write_time(), entry.path());
    std::ranges::sort(entries, std::greater());
    for (std::size_t i = kMaxEntries; i < entries.size(); ++i) fs::remove(entries[i].second);
  }

  fs::path folder_;
  fs::path path_;
  std::set<fs::path> searched_;
};

// A cache that is damaged, full or read-only costs time and nothing else.
bool attempt(auto action) {
  try {
    return action();
  } catch (const std::runtime_error&) {
    return false;
  }
}

}  // namespace

fs::path default_cache_directory() {
  if (!variable("LANEWISE_CACHE_DIR").empty()) return variable("LANEWISE_CACHE_DIR");
  if (!variable("XDG_CACHE_HOME").empty()) return fs::path(variable("XDG_CACHE_HOME")) / "lanewise";
  return variable("HOME").empty() ? fs::path() : fs::path(variable("HOME")) / ".cache/lanewise";
}

void build_program(const std::vector<fs::path>& sources, const fs::path& executable,
                   toolchain::CompileOptions options, const fs::path& cache) {
  if (cache.empty() || sources.size() != 1 || !is_cacheable(options.flags)) {
    return toolchain::compile_to_executable(sources, executable, options);
  }
  const Entry entry(cache, sources.front(), options);
  if (attempt([&] { return entry.restore(executable); })) return;

  // Files are stamped by a clock that lags this one by up to a tick.
  const auto started = fs::file_time_type::clock::now() - std::chrono::milliseconds(10);
  const fs::path rule = executable.parent_path() / "inputs.d";
  options.flags.insert(options.flags.end(), {"-MD", "-MF", rule.string(), "-MT", "program"});
  toolchain::compile_to_executable(sources, executable, options);
  attempt([&] {
    entry.store(executable, prerequisites_of(read_file(rule)), started);
    return true;
  });
}

}  // namespace lanewise::target
