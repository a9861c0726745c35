// The scores of the candidates that searches have tried. A search repeats from its seed, so with
// these it runs through what it had done without compiling anything, and goes on from there.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

#include "optimize/schedule/spea2.hpp"

namespace lanewise::optimize {

struct Score {
  std::uint64_t code = 0;  // a hash of the machine code
  Objectives objectives{};
};

struct Checkpoint {
  // A file that is not there is an empty checkpoint. Throws InputError for one that is damaged, is
  // of a later version, or is no checkpoint.
  static Checkpoint open(const std::filesystem::path& path);

  // Atomically. It does nothing without a path.
  void save() const;

  std::filesystem::path path;
  std::map<std::string, Score> scores;  // by a digest of the candidate and of how it is judged
};

}  // namespace lanewise::optimize
