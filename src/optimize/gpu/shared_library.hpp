// A library that is loaded at run time, so that Lanewise starts on a machine that lacks it.
#pragma once

#include <dlfcn.h>

#include <cstdlib>
#include <string>

#include "support/error.hpp"

namespace lanewise::optimize {

// It stays loaded, since drivers keep threads of their own.
class SharedLibrary {
 public:
  // The environment's `variable` may name another file than `name`.
  SharedLibrary(const char* name, const char* variable) {
    const char* chosen = std::getenv(variable);
    name_ = chosen != nullptr && *chosen != '\0' ? chosen : name;
    handle_ = dlopen(name_.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_ == nullptr) failure_ = dlerror();
  }

  // Empty if it is loaded.
  const std::string& failure() const { return failure_; }

  template <class Function>
  Function* get(const char* symbol) const {
    void* found = dlsym(handle_, symbol);
    if (found != nullptr) return reinterpret_cast<Function*>(found);
    throw InputError({name_}, std::string("this library lacks ") + symbol,
                     "install an NVIDIA driver for CUDA 13");
  }

 private:
  std::string name_;
  std::string failure_;
  void* handle_;
};

}  // namespace lanewise::optimize
