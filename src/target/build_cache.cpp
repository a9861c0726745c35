#include "target/build_cache.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "support/file.hpp"
#include "support/json.hpp"
#include "target/compiler_inputs.hpp"
#include "toolchain/tool_cache.hpp"

namespace lanewise::target {
namespace {

namespace fs = std::filesystem;
using toolchain::digest;

constexpr std::size_t kMaxEntries = 64;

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
      : folder_(cache / "programs"),
        path_(folder_ / digest(compilation_key(source, options) + identity_of("/proc/self/exe") +
                               fs::current_path().string())),
        flags_(options.flags) {}

  // The file is a line of JSON, and then the program.
  bool restore(const fs::path& executable) const {
    if (!fs::exists(path_)) return false;
    const std::string bytes = read_file(path_);
    const std::string_view program = std::string_view(bytes).substr(bytes.find('\n') + 1);
    const Json manifest = Json::parse(bytes.substr(0, bytes.find('\n')));
    std::vector<std::string> inputs;
    for (const Json& input : manifest.at("inputs").elements()) inputs.push_back(input.string());
    if (manifest.at("program").string() != digest(program) ||
        manifest.at("fingerprint").string() != fingerprint(inputs, flags_)) {
      return false;
    }
    write_file_atomically(executable, program);
    fs::permissions(executable, fs::perms::owner_all);
    fs::last_write_time(path_, fs::file_time_type::clock::now());
    return true;
  }

  void store(const fs::path& executable, const std::vector<std::string>& inputs,
             fs::file_time_type started) const {
    const std::string print = fingerprint(inputs, flags_);
    if (!are_settled(inputs, started) || !are_repeatable(inputs)) return;
    const std::string program = read_file(executable);
    const Json manifest =
        Json::object({{"inputs", inputs}, {"fingerprint", print}, {"program", digest(program)}});
    fs::create_directories(folder_);
    write_file_atomically(path_, manifest.dump(false) + "\n" + program);
    evict();
  }

 private:
  void evict() const {
    std::vector<std::pair<fs::file_time_type, fs::path>> entries;
    for (const auto& entry : fs::directory_iterator(folder_))
      entries.emplace_back(entry.last_write_time(), entry.path());
    std::ranges::sort(entries, std::greater());
    for (std::size_t i = kMaxEntries; i < entries.size(); ++i) fs::remove(entries[i].second);
  }

  fs::path folder_;
  fs::path path_;
  std::vector<std::string> flags_;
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

fs::path default_cache_directory() { return toolchain::cache_directory().value_or(""); }

void build_program(const std::vector<fs::path>& sources, const fs::path& executable,
                   toolchain::CompileOptions options, const fs::path& cache) {
  if (cache.empty() || sources.size() != 1 || !are_self_contained(options.flags)) {
    return toolchain::compile_to_executable(sources, executable, options);
  }
  const Entry entry(cache, sources.front(), options);
  if (attempt([&] { return entry.restore(executable); })) return;

  const fs::file_time_type started = file_clock_now();
  const fs::path rule = executable.parent_path() / "inputs.d";
  options.flags.insert(options.flags.end(), {"-MD", "-MF", rule.string(), "-MT", "program"});
  toolchain::compile_to_executable(sources, executable, options);
  attempt([&] {
    entry.store(executable, prerequisites_of(read_file(rule)), started);
    return true;
  });
}

}  // namespace lanewise::target
