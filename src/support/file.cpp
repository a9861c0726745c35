#include "support/file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "support/cleanup.hpp"
#include "support/descriptor.hpp"
#include "support/error.hpp"
#include "support/output_path.hpp"

namespace lanewise {
namespace {

namespace fs = std::filesystem;

InputError system_failure(const fs::path& path, std::string_view action, int code) {
  const bool full = code == ENOSPC || code == EDQUOT;
  return {{path.string()},
          fmt::format("cannot {}: {}", action, std::generic_category().message(code)),
          full ? "free some space, or choose another place" : "check the path and its permissions"};
}

bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes.remove_prefix(written);
  }
  return true;
}

}  // namespace

std::string read_file(const fs::path& path, std::size_t limit) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (file.get() < 0 || fstat(file.get(), &status) != 0) throw system_failure(path, "read", errno);
  const auto refuse_above_limit = [&](std::size_t size) {
    if (size <= limit) return;
    throw InputError({path.string()}, fmt::format("the file is over the limit of {} bytes", limit),
                     "check that this is the right file, or split it");
  };
  refuse_above_limit(status.st_size);
  note_input(path);
  std::string bytes;
  bytes.reserve(status.st_size);
  std::array<char, 65536> buffer{};
  while (const ssize_t count = read(file.get(), buffer.data(), buffer.size())) {
    if (count < 0 && errno != EINTR) throw system_failure(path, "read", errno);
    if (count > 0) bytes.append(buffer.data(), count);
    refuse_above_limit(bytes.size());
  }
  return bytes;
}

bool is_stream(const fs::path& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 &&
         (!S_ISREG(status.st_mode) || path.native().starts_with("/dev/std") ||
          path.parent_path() == "/dev/fd");
}

void write_to(int descriptor, const fs::path& name, std::string_view bytes) {
  if (descriptor < 0 || !write_all(descriptor, bytes)) throw system_failure(name, "write", errno);
}

void write_file_atomically(const fs::path& path, std::string_view bytes, Sync sync) {
  if (is_stream(path)) {
    const Descriptor file(open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
    return write_to(file.get(), path, bytes);
  }
  struct stat status{};
  const bool exists = stat(path.c_str(), &status) == 0;
  static std::atomic<unsigned> serial;
  const fs::path target = exists ? fs::canonical(path) : path;  // a link stays a link
  const fs::path draft = target.parent_path() / fmt::format(".lanewise-{}-{}", getpid(), serial++);
  const Descriptor file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (file.get() < 0) throw system_failure(path, "write", errno);
  remove_at_exit(draft);
  if (exists) fchmod(file.get(), status.st_mode & 0777);
  if (!write_all(file.get(), bytes) || (sync == Sync::yes && fsync(file.get()) != 0) ||
      rename(draft.c_str(), target.c_str()) != 0) {
    const int code = errno;
    unlink(draft.c_str());
    throw system_failure(path, "write", code);
  }
}

TemporaryDirectory::TemporaryDirectory() {
  const char* chosen = std::getenv("TMPDIR");
  const fs::path parent = chosen != nullptr && *chosen != '\0' ? chosen : "/tmp";
  std::string name = fs::absolute(parent / "lanewise-XXXXXX").string();
  if (mkdtemp(name.data()) == nullptr) {
    throw system_failure(parent, "make a temporary directory (see TMPDIR)", errno);
  }
  path_ = name;
  remove_at_exit(path_);
}

TemporaryDirectory::~TemporaryDirectory() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace lanewise
