// What the two separately compiled files share.
#pragma once

extern __device__ int calls;
extern __constant__ int offset;
extern __managed__ int tally;

__device__ int shifted(int value);
__global__ void add_private_value(int* result);

template <int kValue>
__global__ void store_constant(int* result) {
  *result += kValue;
}

void use_from_the_other_file(int* result);
