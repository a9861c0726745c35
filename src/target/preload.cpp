#include "target/preload.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>

#include "support/error.hpp"

namespace lanewise::target {
namespace {

constexpr const char* kRuntime = "libcudart.so.13";

std::string before_inherited(const std::string& first, const char* variable) {
  const char* inherited = std::getenv(variable);
  return inherited != nullptr && *inherited != '\0' ? first + ":" + inherited : first;
}

}  // namespace

Preload::Preload(const std::filesystem::path& libraries) : folder_(libraries) {
  if (!std::filesystem::exists(libraries / kRuntime)) {
    throw InputError({(libraries / kRuntime).string()}, "Lanewise's CUDA runtime is missing",
                     "run `make build`, and keep bin/ and lib/ side by side");
  }
  // The loader cuts its lists at these characters and has no way to quote them, so such a folder
  // goes by the name of a descriptor that this process holds open.
  if (folder_.find_first_of(" :;$") == std::string::npos) return;
  descriptor_ = open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor_ < 0) throw InputError({folder_}, "cannot open", "check its permissions");
  folder_ = fmt::format("/proc/{}/fd/{}", getpid(), descriptor_);
}

Preload::~Preload() {
  if (descriptor_ >= 0) close(descriptor_);
}

// Preloading beats a program's RPATH; the path serves those that open a library by its name.
std::map<std::string, std::string> Preload::environment() const {
  return {{"LD_PRELOAD", before_inherited(folder_ + "/" + kRuntime, "LD_PRELOAD")},
          {"LD_LIBRARY_PATH",
           before_inherited(fmt::format("{0}:{0}/lanewise", folder_), "LD_LIBRARY_PATH")},
          // A program built with AddressSanitizer would insist on its own library coming first.
          {"ASAN_OPTIONS", before_inherited("verify_asan_link_order=0", "ASAN_OPTIONS")}};
}

}  // namespace lanewise::target
