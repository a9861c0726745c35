#include "support/output_path.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "support/error.hpp"

namespace lanewise {

namespace fs = std::filesystem;

bool is_standard_output(const fs::path& path) { return path == "-" || path == "/dev/stdout"; }

fs::path output_file(const fs::path& path) { return path == "-" ? "/dev/stdout" : path; }

void check_output_path(const fs::path& path, const std::vector<fs::path>& others) {
  if (is_standard_output(path) && std::ranges::any_of(others, is_standard_output))
    throw InputError({}, "two outputs would go to standard output", "give one of them a file");
  if (path.empty() || path == "-") return;
  const Location where{path.string()};
  std::error_code ignored;
  const fs::file_status status = fs::status(path, ignored);
  if (fs::is_directory(status)) {
    throw InputError(where, "cannot write: it is a directory", "name a file");
  }
  const bool stream = path.native().starts_with("/dev/std") || path.parent_path() == "/dev/fd";
  if (fs::exists(status) && (stream || !fs::is_regular_file(status))) return;

  const fs::path resolved = fs::weakly_canonical(fs::absolute(path), ignored);
  for (const fs::path& other : others) {
    if (other.empty() || fs::weakly_canonical(fs::absolute(other), ignored) != resolved) continue;
    throw InputError(where, "this output would overwrite another of the command's files",
                     "choose another name for it");
  }
  // Only making a file shows that one can be made: permissions do not tell of /proc.
  const fs::path folder = (resolved.empty() ? fs::absolute(path) : resolved).parent_path();
  std::string probe = (folder / ".lanewise-XXXXXX").string();
  const int descriptor = mkstemp(probe.data());
  if (descriptor < 0) {
    const int code = errno;
    throw InputError(where, "cannot write: " + std::generic_category().message(code),
                     code == ENOENT ? fmt::format("make the directory {}", folder.string())
                                    : "check the path and its permissions");
  }
  close(descriptor);
  unlink(probe.c_str());
}

}  // namespace lanewise
