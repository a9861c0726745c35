// A file in memory. What a process stores there outlives it, however it dies.
#pragma once

#include <cstddef>
#include <filesystem>

namespace lanewise::profile {

class SharedFile {
 public:
  // Maps `capacity` bytes of a file, which is made if it is missing. The empty path gives zeroed
  // memory with no file behind it. Failures are InputErrors.
  SharedFile(std::filesystem::path path, std::size_t capacity);
  SharedFile(const SharedFile&) = delete;
  SharedFile& operator=(const SharedFile&) = delete;
  ~SharedFile();

  // Makes the first `bytes` usable. Taking the disk space now turns a full disk into an error here,
  // and not into a signal at some later store.
  void reserve(std::size_t bytes);

  std::byte* data() const { return data_; }

 private:
  std::filesystem::path path_;
  std::size_t capacity_;
  std::size_t reserved_ = 0;
  std::byte* data_ = nullptr;
};

}  // namespace lanewise::profile
