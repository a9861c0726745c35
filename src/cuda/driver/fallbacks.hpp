// What every entry point of the driver API without a definition of its own does.
#pragma once

namespace lanewise::cuda {

// Reports the entry point by name, and returns CUDA_ERROR_NOT_SUPPORTED.
int refuse_driver_entry(const char* name);

}  // namespace lanewise::cuda
