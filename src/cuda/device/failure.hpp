// How an operation of the virtual device fails. Each face catches these at its entry points and
// returns the code. Codes are the runtime API's; the driver API numbers most of its own alike.
#pragma once

#include <driver_types.h>

#include <stdexcept>
#include <string>
#include <utility>

#include "support/error.hpp"

namespace lanewise::cuda {

// A call that CUDA would fail too. A cause, if there is one, is shown as a warning: programs often
// ignore the code of a launch or a copy, and then go on with data that was never computed.
class Failure : public std::runtime_error {
 public:
  explicit Failure(cudaError_t code, const std::string& cause = {})
      : std::runtime_error(cause), code_(code) {}

  cudaError_t code() const { return code_; }

 private:
  cudaError_t code_;
};

// A call that a GPU might carry out and Lanewise cannot. It is an error of the whole run.
class Refusal : public InputError {
 public:
  Refusal(cudaError_t code, const InputError& error) : InputError(error), code_(code) {}

  cudaError_t code() const { return code_; }

 private:
  cudaError_t code_;
};

inline void require(bool condition, cudaError_t code = cudaErrorInvalidValue) {
  if (!condition) throw Failure(code);
}

[[noreturn]] inline void unsupported(const std::string& what, std::string fix = {}) {
  if (fix.empty()) fix = "docs/cuda-runtime.md and docs/driver-api.md list what is supported";
  throw Refusal(cudaErrorNotSupported,
                InputError({}, what + " is not supported by Lanewise", std::move(fix)));
}

}  // namespace lanewise::cuda
