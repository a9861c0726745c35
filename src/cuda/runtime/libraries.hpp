// The options that come with device code that a program loads or links by hand.
#pragma once

#include <cuda_runtime_api.h>

#include <string_view>

#include "cuda/runtime/entry.hpp"

namespace lanewise::cuda {

// Options that steer ptxas change nothing, since it does not run. The logs are filled in.
class JitOptions {
 public:
  JitOptions() = default;
  JitOptions(const void* keys, void** values, unsigned count);  // of either API

  // Runs `step`. The message of a Refusal goes into the error log too.
  void log(FunctionRef<void()> step) const;

 private:
  struct Log {
    char* text = nullptr;
    std::size_t capacity = 0;
    void** length = nullptr;

    void write(std::string_view message) const;
  };

  Log information_;
  Log errors_;
};

}  // namespace lanewise::cuda
