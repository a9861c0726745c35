// Hands out names so that no two things in one scope share one.
#pragma once

#include <memory_resource>
#include <string>
#include <string_view>
#include <unordered_map>

namespace lanewise::ptx {

// It keeps views of the names, which must stay in place for as long as it is used.
class UniqueNames {
 public:
  explicit UniqueNames(std::size_t expected = 0) { clashes_.reserve(expected); }

  // Returns whether the name was free.
  bool reserve(std::string_view name) { return clashes_.try_emplace(name, 0).second; }

  // Reserves `name`, after appending $1, $2... to it if it is taken.
  void claim(std::string& name) {
    const auto [taken, is_free] = clashes_.try_emplace(name, 0);
    if (is_free) return;
    unsigned& count = taken->second;  // unlike the iterator, this outlives a rehash
    const std::string stem = name + '$';
    do {
      name = stem + std::to_string(++count);
    } while (!reserve(name));
  }

 private:
  std::pmr::monotonic_buffer_resource arena_;
  std::pmr::unordered_map<std::string_view, unsigned> clashes_{&arena_};
};

}  // namespace lanewise::ptx
