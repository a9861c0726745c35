// Reading binary data that may be damaged: every access is checked against the end.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>
#include <type_traits>

namespace lanewise::toolchain {

// A view of bytes, and the name of the file that is blamed when a read goes past them. It owns
// neither.
class Bytes {
 public:
  Bytes(std::string_view data, std::string_view name) : data_(data), name_(name) {}

  std::string_view view() const { return data_; }
  std::uint64_t size() const { return data_.size(); }

  // `what` names the thing that should stand there, for the message.
  Bytes slice(std::uint64_t offset, std::uint64_t size, std::string_view what) const {
    if (offset > data_.size() || size > data_.size() - offset) fail_past_end(what);
    return {data_.substr(offset, size), name_};
  }

  template <typename T>
  T read(std::uint64_t offset, std::string_view what) const {
    static_assert(std::is_trivially_copyable_v<T>);
    T value;
    std::memcpy(&value, &slice(offset, sizeof(T), what).data_.front(), sizeof(T));
    return value;
  }

  // The NUL-terminated string at `offset`.
  std::string_view string(std::uint64_t offset, std::string_view what) const;

  // Throws the InputError for a damaged file.
  [[noreturn]] void fail(std::string_view cause) const;

 private:
  [[noreturn]] void fail_past_end(std::string_view what) const;

  std::string_view data_;
  std::string_view name_;
};

}  // namespace lanewise::toolchain
