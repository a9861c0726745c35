#include "mix.cuh"

__global__ void second(unsigned* evens, unsigned* odds) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i % 2 == 0) {
    evens[i / 2] = mix(evens[i / 2], 3 + i / 2);
  } else {
    odds[i / 2] = mix(odds[i / 2], 5 * (i / 2));
  }
}

void launch_second(unsigned* evens, unsigned* odds, int blocks) {
  second<<<blocks, 256>>>(evens, odds);
}
