// No descriptor is kept open: a program may have thousands of kernels, and may close descriptors
// that are not its own.
#include "profile/shared_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "support/align.hpp"
#include "support/descriptor.hpp"
#include "support/error.hpp"

namespace lanewise::profile {
namespace {

constexpr std::size_t kGrowth = 4096;

InputError failure(const std::filesystem::path& path, int code) {
  return {{path.string()},
          "cannot keep the run's results: " + std::generic_category().message(code),
          code == ENOENT ? "let the target wait for the processes that it starts"
                         : "free some space, or set TMPDIR to another place"};
}

int open_file(const std::filesystem::path& path) {
  const int descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  if (descriptor < 0) throw failure(path, errno);
  return descriptor;
}

}  // namespace

SharedFile::SharedFile(std::filesystem::path path, std::size_t capacity)
    : path_(std::move(path)), capacity_(capacity) {
  const Descriptor file(path_.empty() ? -1 : open_file(path_));
  void* memory = mmap(nullptr, capacity, PROT_READ | PROT_WRITE,
                      MAP_SHARED | (path_.empty() ? MAP_ANONYMOUS : 0), file.get(), 0);
  if (memory == MAP_FAILED) throw failure(path_, errno);
  data_ = static_cast<std::byte*>(memory);
}

SharedFile::~SharedFile() { munmap(data_, capacity_); }

void SharedFile::reserve(std::size_t bytes) {
  if (bytes <= reserved_ || path_.empty()) return;
  const std::size_t size = std::min(capacity_, align_up(bytes, kGrowth));
  const Descriptor file(open_file(path_));
  int code = EINTR;
  while (code == EINTR) code = posix_fallocate(file.get(), 0, static_cast<off_t>(size));
  if (code != 0) throw failure(path_, code);
  reserved_ = size;
}

}  // namespace lanewise::profile
