// A file's bytes, read from the disk only as they are touched.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace lanewise::toolchain {

class MappedFile {
 public:
  // What cannot be mapped, such as a pipe, is read whole. A failure is an InputError.
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return mapping_.empty() ? std::string_view(copy_) : mapping_; }

 private:
  std::string_view mapping_;
  std::string copy_;
};

}  // namespace lanewise::toolchain
