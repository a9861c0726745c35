// Device code that a program loads by hand. A module and a library are one thing here, and so are a
// function and a kernel, since code belongs to no context.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "cuda/device/handles.hpp"
#include "cuda/device/module.hpp"
#include "toolchain/loader.hpp"

namespace lanewise::cuda {

using Texts = std::vector<toolchain::PtxText>;

// The PTX in an image: PTX itself, a cubin, a fatbin, an object or an archive. Each throws Refusal
// if there is none. An image that comes without a size says itself where it ends.
Texts texts_of_image(VirtualDevice& device, const void* image);
Texts texts_of_bytes(VirtualDevice& device, std::string_view bytes, const char* name);
Texts texts_of_file(VirtualDevice& device, const char* path);

// The link API's result. It stands in for a cubin, and is the PTX of all the texts together.
std::string link(Texts texts);

class Libraries {
 public:
  static Libraries& instance();  // guarded by the device's mutex

  // Throws Refusal for PTX that cannot be read. A module has a context, and goes with it.
  void* load(VirtualDevice& device, Texts texts, const void* context = nullptr);
  void unload(const void* library);
  void reset(const void* context);  // unloads its modules

  // Kernels' handles are known to the Registry. An unknown name is cudaErrorSymbolNotFound.
  void* kernel(const void* library, const char* name) const;
  std::vector<void*> kernels(const void* library) const;
  void* library_of(const void* kernel) const;
  engine::Region variable(VirtualDevice& device, const void* library, const char* name) const;

 private:
  struct Library {
    std::shared_ptr<Module> module;
    std::map<std::string, void*> kernels;
    const void* context = nullptr;
  };

  const Library& at(const void* library) const;

  std::map<const void*, Library> libraries_;
};

}  // namespace lanewise::cuda
