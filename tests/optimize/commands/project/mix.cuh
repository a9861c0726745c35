#pragma once

__host__ __device__ inline unsigned mix(unsigned x, unsigned key) {
#pragma unroll
  for (int round = 0; round < 24; ++round) x = (x ^ (x >> 7)) * key + 1;
  return x;
}

void launch_second(unsigned* evens, unsigned* odds, int blocks);
