// A pruned program has no results to write, and must not empty the files that a real run left.
// These stand in front of the C library's functions, which C++ streams and Fortran also go through.
#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <set>

#include "mpi/runtime/world.hpp"

namespace lanewise::mpi::runtime {
namespace {

constexpr const char* kNowhere = "/dev/null";

bool in_pruned_program() { return world.current != nullptr && world.image->pruned != 0; }

const char* path_to_open(const char* path, bool writes) {
  static std::set<std::string> unwritten;
  if (!in_pruned_program()) return path;
  if (writes) {
    unwritten.insert(path);
    return kNowhere;
  }
  if (unwritten.contains(path) && std::strcmp(path, kNowhere) != 0) {
    fail(Failure::Kind::unsupported,
         std::string("read back '") + path + "', which only --no-prune writes");
  }
  return path;
}

int open_file(const char* path, int flags, std::va_list arguments) {
  const bool has_mode = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  const unsigned mode = has_mode ? va_arg(arguments, unsigned) : 0;
  if (!in_pruned_program()) return openat(AT_FDCWD, path, flags, mode);
  // Fortran opens for both reading and writing, whichever it means to do. Failing that it tries
  // each alone, and a file that is missing must stay so.
  const bool can_open = (flags & O_CREAT) != 0 || access(path, F_OK) == 0;
  const bool writes = can_open && ((flags & O_ACCMODE) == O_WRONLY || (flags & O_TRUNC) != 0);
  const int file = openat(AT_FDCWD, path_to_open(path, writes), flags & ~(O_CREAT | O_EXCL), mode);
  if (file >= 0 || (flags & O_CREAT) == 0) return file;
  return openat(AT_FDCWD, kNowhere, flags & O_ACCMODE);
}

}  // namespace

LANEWISE_EXPORT std::FILE* lanewise_fopen(const char* path, const char* mode) {
  static const auto real = reinterpret_cast<decltype(&fopen)>(dlsym(RTLD_NEXT, "fopen"));
  return real(path_to_open(path, mode[0] != 'r'), mode);
}

LANEWISE_EXPORT int lanewise_open(const char* path, int flags, ...) {
  std::va_list arguments;
  va_start(arguments, flags);
  const int file = open_file(path, flags, arguments);
  va_end(arguments);
  return file;
}

extern "C" {
[[gnu::visibility("default"), gnu::alias("lanewise_fopen")]] std::FILE* fopen(const char*,
                                                                              const char*);
[[gnu::visibility("default"), gnu::alias("lanewise_fopen")]] std::FILE* fopen64(const char*,
                                                                                const char*);
[[gnu::visibility("default"), gnu::alias("lanewise_open")]] int open(const char*, int, ...);
[[gnu::visibility("default"), gnu::alias("lanewise_open")]] int open64(const char*, int, ...);
}

}  // namespace lanewise::mpi::runtime
