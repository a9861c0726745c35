// The contract between a predictor's generated code and the runtime library. The generated `main`
// calls `lanewise_start` with this table; every member is eight bytes wide.
#pragma once

#include <cstdint>

namespace lanewise::mpi {

// Each counter's increment also marks its group, so that the runtime finds it without a full scan.
inline constexpr std::uint64_t kCountersPerMark = 8;

// Before an MPI call the program stores `site << kSiteShift`, with these flags.
inline constexpr std::uint32_t kSendHoldsData = 1;
inline constexpr std::uint32_t kReceiveNeedsData = 2;
inline constexpr std::uint32_t kSiteShift = 2;

struct Image {
  std::uint64_t pruned;
  std::uint64_t counter_count;
  std::uint64_t object_count;
  std::uint64_t globals_bytes;
  std::uint64_t* counters;  // padded to a whole number of marks
  std::uint8_t* marks;      // padded to a whole number of words
  std::uint32_t* site;
  char** globals;        // the running rank's copy of the program's variables
  void (*start_rank)();  // gives them their initial values, and runs constructors
  int (*main)(int, char**, char**);
};

}  // namespace lanewise::mpi
