// A launch with all that the runtime's and the driver's entry points can say about one.
#pragma once

#include <cuda_runtime_api.h>

#include "cuda/device/virtual_device.hpp"

namespace lanewise::cuda {

void launch_configured(VirtualDevice& device, const cudaLaunchConfig_t& given, const void* kernel,
                       void** arguments, void** extra);

}  // namespace lanewise::cuda
