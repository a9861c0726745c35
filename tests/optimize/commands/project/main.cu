// Two kernels with a divergent branch each, in two files. It checks their results on the host.
#include <cstdio>

#include "mix.cuh"

__constant__ unsigned keys[2];

__global__ void first(unsigned* evens, unsigned* odds) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i % 2 == 0) {
    evens[i / 2] = mix(i, keys[0]);
  } else {
    odds[i / 2] = mix(~i, keys[1]);
  }
}

int main() {
  constexpr int kBlocks = 512;
  constexpr unsigned kPairs = kBlocks * 128;
  const unsigned chosen[] = {0x9E3779B1, 0x85EBCA6B};
  unsigned* evens = nullptr;
  unsigned* odds = nullptr;
  cudaMallocManaged(&evens, kPairs * sizeof *evens);
  cudaMallocManaged(&odds, kPairs * sizeof *odds);
  cudaMemcpyToSymbol(keys, chosen, sizeof chosen);
  first<<<kBlocks, 256>>>(evens, odds);
  launch_second(evens, odds, kBlocks);
  launch_second(evens, odds, kBlocks);
  cudaDeviceSynchronize();
  unsigned wrong = 0;
  for (unsigned i = 0; i < kPairs; ++i) {
    wrong += evens[i] != mix(mix(mix(2 * i, chosen[0]), 3 + i), 3 + i);
    wrong += odds[i] != mix(mix(mix(~(2 * i + 1), chosen[1]), 5 * i), 5 * i);
  }
  std::printf("%u wrong\n", wrong);
  return wrong != 0;
}
