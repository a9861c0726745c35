#include "toolchain/mapped_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "support/descriptor.hpp"
#include "support/file.hpp"
#include "support/output_path.hpp"

namespace lanewise::toolchain {
namespace {

std::string_view try_to_map(const std::filesystem::path& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return {};
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (::fstat(file.get(), &status) != 0) return {};
  void* address = ::mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (address == MAP_FAILED) return {};
  return {static_cast<const char*>(address), static_cast<std::size_t>(status.st_size)};
}

}  // namespace

MappedFile::MappedFile(const std::filesystem::path& path) : mapping_(try_to_map(path)) {
  note_input(path);
  if (mapping_.empty()) copy_ = read_file(path);
}

MappedFile::~MappedFile() {
  if (!mapping_.empty()) ::munmap(const_cast<char*>(mapping_.data()), mapping_.size());
}

}  // namespace lanewise::toolchain
