// Escape times of scattered points, where neighbouring threads do very different amounts of work.
// docs/regroup.md walks through it:
//
//   lanewise regroup --kernel escape -o out examples/orbits.cu
//   lanewise run -I out -D REGROUPED examples/orbits.cu -- [POINTS [TABLE]]
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <random>
#include <vector>

__constant__ int limit;

__global__ void escape(const float2* points, int* steps, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const float2 c = points[i];
  float x = 0;
  float y = 0;
  int step = 0;
  for (; step < limit && x * x + y * y < 4; ++step) {
    const float next = x * x - y * y + c.x;
    y = 2 * x * y + c.y;
    x = next;
  }
  steps[i] = step;
}

#ifdef REGROUPED
#include "escape_regroup.cuh"
#endif

int main(int argc, char** argv) try {
  const int n = argc > 1 ? std::atoi(argv[1]) : 200000;
  if (n < 1) return std::puts("usage: orbits [POINTS [TABLE]]"), 2;
  const int most_steps = 400;
  cudaMemcpyToSymbol(limit, &most_steps, sizeof most_steps);
  float2* points = nullptr;
  int* steps = nullptr;
  cudaMallocManaged(&points, n * sizeof *points);
  cudaMallocManaged(&steps, n * sizeof *steps);
  std::mt19937 random(n);
  std::uniform_real_distribution<float> within(-2, 2);
  for (int i = 0; i < n; ++i) points[i] = {within(random), within(random)};

  const dim3 block(128);
  const dim3 grid((n + block.x - 1) / block.x);
  escape<<<grid, block>>>(points, steps, n);
  if (cudaDeviceSynchronize() != cudaSuccess) return 1;

#ifdef REGROUPED
  const std::vector<int> expected(steps, steps + n);
  cudaMemset(steps, 0xFF, n * sizeof *steps);
  lanewise::Regrouper regrouper(escape, escape_regrouping);
  if (argc > 2) {
    regrouper.load(argv[2]);
  } else {
    regrouper.prepare({grid, block}, points, steps, n);
  }
  regrouper.launch({grid, block}, points, steps, n);
  if (cudaDeviceSynchronize() != cudaSuccess) return 1;
  if (expected != std::vector<int>(steps, steps + n)) return std::puts("the results differ"), 1;
  std::printf("regrouped, %d points give the same results\n", n);
#endif
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
