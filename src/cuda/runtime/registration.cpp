// The entry points by which compiled code announces its fatbins, kernels and variables. Their
// signatures are those of the toolkit's crt/host_runtime.h.
#include <cstdio>
#include <cstdlib>

#include "cuda/device/registry.hpp"
#include "cuda/runtime/entry.hpp"

using namespace lanewise::cuda;

extern "C" {

void** __cudaRegisterFatBinary(void* wrapper) { return Registry::instance().add_fatbin(wrapper); }

// Modules are loaded on first use, so nothing is left to do when registration ends.
void __cudaRegisterFatBinaryEnd(void** /*handle*/) {}

void __cudaUnregisterFatBinary(void** handle) {
  if (!VirtualDevice::is_forked()) Registry::instance().remove_fatbin(handle);
}

void __cudaRegisterFunction(void** handle, const char* stub, char* /*device_function*/,
                            const char* name, int /*thread_limit*/, uint3* /*thread*/,
                            uint3* /*block*/, dim3* /*block_size*/, dim3* /*grid_size*/,
                            int* /*warp_size*/) {
  Registry::instance().add_function(handle, stub, name);
}

void __cudaRegisterVar(void** handle, char* shadow, char* /*device_address*/, const char* name,
                       int /*is_extern*/, size_t /*size*/, int /*is_constant*/, int /*is_global*/) {
  Registry::instance().add_variable(handle, shadow, name);
}

void __cudaRegisterManagedVar(void** handle, void** pointer, char* /*device_address*/,
                              const char* name, int /*is_extern*/, size_t /*size*/,
                              int /*is_constant*/, int /*is_global*/) {
  Registry::instance().add_managed_variable(handle, pointer, name);
}

// Host code calls this before it first touches a managed variable. That may be in a host function
// or after a fault, where `call` would refuse.
char __cudaInitModule(void** handle) {
  VirtualDevice* device = nullptr;
  try {
    device = &VirtualDevice::instance();
    const std::scoped_lock lock(device->mutex());
    Registry::instance().bind_managed_variables(*device, handle);
    return 1;
  } catch (const std::exception&) {
    // The caller ignores the result, and would follow a null pointer next.
    const cudaError_t code = handle_exception(device, "the use of a __managed__ variable");
    std::fprintf(stderr, "lanewise: error: a __managed__ variable has no memory (%s)\n",
                 cudaGetErrorName(code));
    std::fflush(nullptr);
    std::_Exit(2);
  }
}

}  // extern "C"
