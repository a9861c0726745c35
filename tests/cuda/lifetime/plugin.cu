// A library with a kernel and a variable of its own.
#include <cuda_runtime.h>

__device__ int uses = 0;

__global__ void count_use(int* result) { *result = ++uses; }

extern "C" const void* plugin_kernel() { return reinterpret_cast<const void*>(count_use); }
extern "C" void plugin_launch(int* result) { count_use<<<1, 1>>>(result); }
