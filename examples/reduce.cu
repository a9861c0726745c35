// Three ways to sum an array, from the one that is written first to the one that is kept.
// `lanewise analyze` tells them apart without running them.
//
//   lanewise analyze examples/reduce.cu --block 256
#include <cstdio>

constexpr int kBlock = 256;
constexpr int kBlocks = 8;

__device__ int own_share(const int* values, int n) {
  int sum = 0;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
    sum += values[i];
  }
  return sum;
}

// Every other thread works, then every fourth: all warps stay busy, with ever fewer lanes.
__global__ void sum_alternating(const int* values, int n, int* total) {
  __shared__ int sums[kBlock];
  const unsigned thread = threadIdx.x;
  sums[thread] = own_share(values, n);
  for (unsigned step = 1; step < blockDim.x; step *= 2) {
    __syncthreads();
    if (thread % (2 * step) == 0) sums[thread] += sums[thread + step];
  }
  if (thread == 0) atomicAdd(total, sums[0]);
}

// Each thread takes a run of neighbouring values, so a warp's loads lie far apart.
__global__ void sum_runs(const int* values, int n, int* total) {
  const int length = n / (gridDim.x * blockDim.x);
  const int first = (blockIdx.x * blockDim.x + threadIdx.x) * length;
  int sum = 0;
  for (int i = 0; i < length; ++i) sum += values[first + i];
  atomicAdd(total, sum);
}

__device__ int warp_sum(int value) {
  for (int step = 16; step > 0; step /= 2) value += __shfl_down_sync(~0U, value, step);
  return value;
}

__global__ void sum_by_warps(const int* values, int n, int* total) {
  __shared__ int sums[kBlock / 32];
  const unsigned warp = threadIdx.x / 32;
  const unsigned lane = threadIdx.x % 32;
  int sum = warp_sum(own_share(values, n));
  if (lane == 0) sums[warp] = sum;
  __syncthreads();
  if (warp == 0) {
    sum = warp_sum(lane < kBlock / 32 ? sums[lane] : 0);
    if (lane == 0) atomicAdd(total, sum);
  }
}

int main() {
  constexpr int kCount = 16 * kBlocks * kBlock;
  int* values = nullptr;
  if (cudaMallocManaged(&values, (kCount + 3) * sizeof(int)) != cudaSuccess) return 1;
  int* totals = values + kCount;
  int expected = 0;
  for (int i = 0; i < kCount; ++i) expected += values[i] = i % 7;
  totals[0] = totals[1] = totals[2] = 0;

  sum_alternating<<<kBlocks, kBlock>>>(values, kCount, &totals[0]);
  sum_runs<<<kBlocks, kBlock>>>(values, kCount, &totals[1]);
  sum_by_warps<<<kBlocks, kBlock>>>(values, kCount, &totals[2]);
  if (cudaDeviceSynchronize() != cudaSuccess) return 1;
  std::printf("sums %d, %d and %d; expected %d\n", totals[0], totals[1], totals[2], expected);
  return totals[0] == expected && totals[1] == expected && totals[2] == expected ? 0 : 1;
}
