// Entry points that load device code by hand, and that lead from the runtime to the driver API.
#include "cuda/runtime/libraries.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>

#include "cuda/device/libraries.hpp"
#include "cuda/device/registry.hpp"

namespace lanewise::cuda {

JitOptions::JitOptions(const void* keys, void** values, unsigned count) {
  require(count == 0 || (keys != nullptr && values != nullptr));
  for (const cudaJitOption key : std::span(static_cast<const cudaJitOption*>(keys), count)) {
    void*& value = *values++;
    if (key == cudaJitWallTime) value = nullptr;  // 0.0f
    Log& log = key <= cudaJitInfoLogBufferSizeBytes ? information_ : errors_;
    if (key == cudaJitInfoLogBuffer || key == cudaJitErrorLogBuffer) {
      log.text = static_cast<char*>(value);
    } else if (key == cudaJitInfoLogBufferSizeBytes || key == cudaJitErrorLogBufferSizeBytes) {
      log.capacity = static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(value));
      log.length = &value;
    }
  }
  information_.write({});
  errors_.write({});
}

void JitOptions::Log::write(std::string_view message) const {
  if (text == nullptr || capacity == 0) return;
  const std::size_t written = message.copy(text, capacity - 1);
  text[written] = '\0';
  if (written != 0) *length = reinterpret_cast<void*>(written);
}

void JitOptions::log(FunctionRef<void()> step) const {
  try {
    step();
  } catch (const Refusal& refusal) {
    errors_.write(refusal.what());
    throw;
  }
}

}  // namespace lanewise::cuda

using namespace lanewise::cuda;

namespace {

Libraries& libraries() { return Libraries::instance(); }

void give_variable(VirtualDevice& device, void** address, std::size_t* bytes, cudaLibrary_t library,
                   const char* name) {
  const lanewise::engine::Region region = libraries().variable(device, library, name);
  if (address != nullptr) *address = reinterpret_cast<void*>(region.begin);
  if (bytes != nullptr) *bytes = region.size;
}

// Lanewise's, which lies beside this library.
void* driver_function(const char* name) {
  Dl_info own{};
  dladdr(reinterpret_cast<void*>(&driver_function), &own);
  const auto path = std::filesystem::path(own.dli_fname).replace_filename("libcuda.so.1");
  void* driver = dlopen(path.c_str(), RTLD_NOW);
  if (driver == nullptr) throw Failure(cudaErrorInsufficientDriver, dlerror());
  return dlsym(driver, name);
}

}  // namespace

cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* image, cudaJitOption* keys,
                                void** values, unsigned count, cudaLibraryOption* /*hints*/,
                                void** /*hint_values*/, unsigned /*hint_count*/) {
  return call([&](VirtualDevice& device) {
    require(library != nullptr);
    JitOptions(keys, values, count).log([&] {
      *library =
          static_cast<cudaLibrary_t>(libraries().load(device, texts_of_image(device, image)));
    });
  });
}

cudaError_t cudaLibraryLoadFromFile(cudaLibrary_t* library, const char* path, cudaJitOption* keys,
                                    void** values, unsigned count, cudaLibraryOption* /*hints*/,
                                    void** /*hint_values*/, unsigned /*hint_count*/) {
  return call([&](VirtualDevice& device) {
    require(library != nullptr);
    JitOptions(keys, values, count).log([&] {
      *library = static_cast<cudaLibrary_t>(libraries().load(device, texts_of_file(device, path)));
    });
  });
}

cudaError_t cudaLibraryUnload(cudaLibrary_t library) {
  return call([&](VirtualDevice&) { libraries().unload(library); });
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t library, const char* name) {
  return call([&](VirtualDevice&) {
    pointee(kernel) = static_cast<cudaKernel_t>(libraries().kernel(library, name));
  });
}

cudaError_t cudaLibraryGetGlobal(void** address, size_t* bytes, cudaLibrary_t library,
                                 const char* name) {
  return call([&](VirtualDevice& device) { give_variable(device, address, bytes, library, name); });
}

cudaError_t cudaLibraryGetManaged(void** address, size_t* bytes, cudaLibrary_t library,
                                  const char* name) {
  return call([&](VirtualDevice& device) {
    require(
        libraries().variable(device, library, name).kind == lanewise::engine::MemoryKind::managed,
        cudaErrorSymbolNotFound);
    give_variable(device, address, bytes, library, name);
  });
}

cudaError_t cudaLibraryGetKernelCount(unsigned* count, cudaLibrary_t library) {
  return call([&](VirtualDevice&) { pointee(count) = libraries().kernels(library).size(); });
}

cudaError_t cudaLibraryEnumerateKernels(cudaKernel_t* kernels, unsigned room,
                                        cudaLibrary_t library) {
  return call([&](VirtualDevice&) {
    require(kernels != nullptr || room == 0);
    const std::vector<void*> all = libraries().kernels(library);
    for (std::size_t index = 0; index < std::min<std::size_t>(room, all.size()); ++index) {
      kernels[index] = static_cast<cudaKernel_t>(all[index]);
    }
  });
}

cudaError_t cudaGetFuncBySymbol(cudaFunction_t* function, const void* stub) {
  return cudaGetKernel(reinterpret_cast<cudaKernel_t*>(function), stub);
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned version,
                                             unsigned long long flags,
                                             cudaDriverEntryPointQueryResult* status) {
  using Lookup = cudaError_t(const char*, void**, int, unsigned long long, void*);
  Lookup* lookup = nullptr;
  const cudaError_t code = query([&](VirtualDevice&) {
    lookup = reinterpret_cast<Lookup*>(driver_function("cuGetProcAddress_v2"));
  });
  if (code != cudaSuccess) return code;
  const cudaError_t found = lookup(name, function, static_cast<int>(version), flags, status);
  return found == cudaSuccess ? found : last_error() = found;
}

cudaError_t cudaGetDriverEntryPoint(const char* name, void** function, unsigned long long flags,
                                    cudaDriverEntryPointQueryResult* status) {
  int version = 0;
  cudaRuntimeGetVersion(&version);
  return cudaGetDriverEntryPointByVersion(name, function, version, flags, status);
}
