// Whether a program can run on Lanewise's CUDA runtime, judged from its file before it starts.
#pragma once

#include <cstdint>
#include <filesystem>

namespace lanewise::toolchain {

// The runtime that Lanewise stands in for is libcudart.so.13.
inline constexpr std::uint32_t kRuntimeVersion = 13;

struct ExecutableInfo {
  enum class Runtime : std::uint8_t {
    none,  // a script, a launcher, or a program whose CUDA code lies in its libraries
    shared,
    static_linked,
  };

  Runtime runtime = Runtime::none;
  std::uint32_t runtime_version = 0;  // of a shared runtime: 13 for libcudart.so.13
  bool has_device_code = false;
  bool has_ptx = false;
};

// Works on stripped files too. A file that is not ELF has no runtime and no device code.
ExecutableInfo inspect_executable(const std::filesystem::path& file);

// An InputError, with the flag to rebuild with, for the static runtime, a shared one of another
// version, or device code with no PTX. A file with no CUDA in it passes: it may start one that has.
void check_runnable(const std::filesystem::path& file);

}  // namespace lanewise::toolchain
