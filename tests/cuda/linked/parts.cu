#include "parts.cuh"

__device__ int calls;
__constant__ int offset = 1;
__managed__ int tally = 5;

// separate.cu has these names too.
static __device__ int private_value = 300;
static __device__ __noinline__ int helper() { return private_value++; }

__device__ int shifted(int value) {
  atomicAdd(&calls, 1);
  return value + offset;
}

__global__ void add_private_value(int* result) { *result += helper(); }

void use_from_the_other_file(int* result) {
  tally += 10;
  store_constant<7><<<1, 1>>>(result);
}
