// Compiled to PTX with -lineinfo and with -G. The tests name lines of this file.
#include <cassert>
#include <cstdio>

struct Shape {
  __device__ virtual int area() const = 0;
};
struct Square : Shape {
  int side = 3;
  __device__ int area() const override { return side * side; }
};
struct __attribute__((packed)) Tagged {
  char tag;
  int* pointer;
};

__device__ int table[2][3] = {{1, 2, 3}, {4}};
__device__ Tagged tagged = {7, &table[1][0]};
__managed__ int total = 5;

__device__ __forceinline__ unsigned inner(unsigned x) { return x / 7 % (x >> 20); }
__device__ __forceinline__ unsigned outer(unsigned x) { return inner(x) + 1; }
__device__ __noinline__ int steps(int n) {
  return n < 2 ? 0 : 1 + steps(n % 2 ? 3 * n + 1 : n / 2);
}

extern "C" __global__ void __launch_bounds__(128, 2) sample(unsigned* out, Shape** shapes, int n) {
  __shared__ unsigned tile[128];
  tile[threadIdx.x] = outer(out[threadIdx.x]);
  __syncthreads();
  if (n == 0) shapes[0] = new Square;
#pragma unroll 1
  for (int i = 0; i < n; ++i) out[i] += shapes[i]->area() + __shfl_xor_sync(~0U, tile[i], 1);
  assert(n < 100);
  printf("%d %f\n", steps(n) + *tagged.pointer, atomicAdd(&total, 1) * 0.5);
}
