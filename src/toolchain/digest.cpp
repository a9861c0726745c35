#include "toolchain/digest.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <ctime>
#include <map>
#include <mutex>
#include <set>

#include "support/process.hpp"
#include "toolchain/mapped_file.hpp"

namespace lanewise::toolchain {
namespace {

namespace fs = std::filesystem;

// The coarsest file systems stamp files to two seconds, so a younger one could change unseen.
constexpr std::time_t kSettledSeconds = 3;

// The runs of letters, digits and `others`.
std::set<std::string> words_of(std::string_view text, std::string_view others) {
  const auto belongs = [&](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
           others.find(letter) != std::string_view::npos;
  };
  std::set<std::string> words;
  for (const char* at = text.begin(); (at = std::find_if(at, text.end(), belongs)) != text.end();) {
    const char* end = std::find_if_not(at, text.end(), belongs);
    words.emplace(at, end);
    at = end;
  }
  return words;
}

void describe_program(const fs::path& program, std::set<fs::path>& seen, std::string& text) {
  std::error_code ignored;
  if (!seen.insert(fs::canonical(program, ignored)).second) return;
  text += file_digest(program);
  const MappedFile file(program);
  if (!file.bytes().starts_with("#!")) return;
  std::string script(file.bytes());
  for (const std::string& name : words_of(file.bytes(), "_")) {
    if (const char* value = std::getenv(name.c_str()))
      script += fmt::format("\n{}={}", name, value);
  }
  text += digest(script);
  for (const std::string& word : words_of(script, "_-+./")) {
    // "$(dirname "$0")/real" leaves "/real".
    for (const std::string& name : {word, program.parent_path().string() + word}) {
      const std::optional<fs::path> named = find_program(name);
      if (named && access(named->c_str(), R_OK) == 0) describe_program(*named, seen, text);
    }
  }
}

}  // namespace

std::string digest(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

// No tool can set a file's change time back, as it can the modification time.
std::string file_digest(const fs::path& file) {
  struct stat status{};
  if (stat(file.c_str(), &status) != 0 ||
      std::time(nullptr) - status.st_ctim.tv_sec < kSettledSeconds) {
    return digest(MappedFile(file).bytes());
  }
  const std::string state =
      fmt::format("{} {} {} {} {}", status.st_dev, status.st_ino, status.st_size,
                  status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
  static std::mutex mutex;
  static std::map<std::string, std::string> known;
  const std::scoped_lock lock(mutex);
  if (!known.contains(state)) known.emplace(state, digest(MappedFile(file).bytes()));
  return known.at(state);
}

std::string program_digest(const fs::path& program) {
  std::set<fs::path> seen;
  std::string text;
  describe_program(program, seen, text);
  return digest(text);
}

std::string environment_digest() {
  static constexpr std::array kStarts{"NV",   "CUDA", "PTX",   "CICC",      "LIBNV",
                                      "GCC_", "CCC_", "CLANG", "COMPILER_", "SOURCE_DATE_EPOCH=",
                                      "LD_",  "LANG", "LC_"};
  std::set<std::string_view> entries;
  for (char** at = environ; *at != nullptr; ++at) {
    const std::string_view entry = *at;
    // A batch system chooses other devices for each job.
    if (entry.find("_VISIBLE_DEVICES=") != std::string_view::npos) continue;
    if (std::ranges::any_of(kStarts, [&](const char* start) { return entry.starts_with(start); })) {
      entries.insert(entry);
    }
  }
  std::string text;
  for (const std::string_view entry : entries) text.append(entry).append(1, '\0');
  return digest(text);
}

}  // namespace lanewise::toolchain
