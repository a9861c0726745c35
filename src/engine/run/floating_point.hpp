// Gives the calling thread IEEE 754's default arithmetic for as long as it runs a kernel.
#pragma once

#include <cfenv>

namespace lanewise::engine {

// The program may have chosen another rounding mode, or flushing to zero (-ffast-math does).
class DefaultFloatingPoint {
 public:
  DefaultFloatingPoint() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatingPoint(const DefaultFloatingPoint&) = delete;
  DefaultFloatingPoint& operator=(const DefaultFloatingPoint&) = delete;
  ~DefaultFloatingPoint() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
};

}  // namespace lanewise::engine
