// A libcuda.so.1 that only says why it was opened in vain.
//
// `lanewise` inspects the program that it starts, but cannot see those that a script starts, nor
// the libraries that they load. A static CUDA runtime in any of them opens the driver by this name.
#include <dlfcn.h>

#include <cstdio>
#include <string>

#include "profile/settings.hpp"
#include "profile/spool.hpp"
#include "support/error.hpp"

namespace {

using lanewise::profile::Severity;

constexpr int kNoDevice = 100;  // CUDA_ERROR_NO_DEVICE
constexpr int kNotFound = 500;  // CUDA_ERROR_NOT_FOUND

void tell(Severity severity, const void* caller, const char* cause, const char* fix) noexcept {
  try {
    Dl_info library{};
    const std::string file = dladdr(caller, &library) != 0 ? library.dli_fname : "";
    const std::string_view label = lanewise::profile::kSeverityNames[static_cast<int>(severity)];
    static lanewise::profile::Spool spool(lanewise::profile::settings_from_environment().spool);
    spool.tell({severity, lanewise::format_diagnostic({file}, label, cause, fix)});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
  }
}

int refuse_static_runtime(const void* caller, void** function) {
  tell(Severity::error, caller,
       "it has the static CUDA runtime, or asks the driver for its functions as that does",
       "rebuild it with `nvcc -cudart shared` (CMake: -DCMAKE_CUDA_RUNTIME_LIBRARY=Shared)");
  if (function != nullptr) *function = nullptr;
  return kNotFound;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int cuGetProcAddress(const char*, void** function, int, unsigned long long) {
  return refuse_static_runtime(__builtin_return_address(0), function);
}

int cuGetProcAddress_v2(const char*, void** function, int, unsigned long long, void*) {
  return refuse_static_runtime(__builtin_return_address(0), function);
}

// MPI libraries call this to see whether there is a GPU, and do well without one.
int cuInit(unsigned) {
  tell(Severity::warning, __builtin_return_address(0),
       "cuInit finds no device: the CUDA driver API is not supported", "use the runtime API");
  return kNoDevice;
}
}
#pragma GCC visibility pop
