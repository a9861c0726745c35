// Each kernel leans on one part of a GPU. All take two buffers and a number.
#define KERNEL(name) extern "C" __global__ void name(float* out, const float* in, int n)

__device__ unsigned thread_id() { return blockIdx.x * blockDim.x + threadIdx.x; }

template <class T>
__device__ T eight_chains(T seed, int steps) {
  T x[8];
  for (int k = 0; k < 8; ++k) x[k] = seed + k;
#pragma unroll 8
  for (int i = 0; i < steps; ++i) {
    for (T& each : x) each = each * seed + seed;
  }
  return x[0] + x[1] + x[2] + x[3] + x[4] + x[5] + x[6] + x[7];
}

KERNEL(singles) { out[thread_id()] = eight_chains<float>(in[0], n); }
KERNEL(doubles) { out[thread_id()] = eight_chains<double>(in[0], n); }
KERNEL(one_slow_lane) { out[thread_id()] = eight_chains(in[0], threadIdx.x % 32 == 0 ? n : 0); }
KERNEL(slow_last_blocks) {
  out[thread_id()] = eight_chains(in[0], 8 * blockIdx.x >= 7 * gridDim.x ? n : 8);
}

KERNEL(one_slow_block) { out[thread_id()] = eight_chains(in[0], blockIdx.x == 0 ? n : 8); }

KERNEL(strided_copy) { out[thread_id()] = in[thread_id() * n]; }
KERNEL(quotient) { out[thread_id()] = in[thread_id()] / n; }

KERNEL(remainders) {
  unsigned long long x = thread_id() + 1;
  for (int i = 0; i < 500; ++i) x = (x * 48271 + (1ULL << 40)) % (n + (1ULL << 33));
  out[thread_id()] = x;
}

KERNEL(naps) { __nanosleep(n); }

KERNEL(chase) {
  unsigned at = 0;
  for (int i = 0; i < n; ++i) at += 64 + __float_as_uint(in[at]);
  out[0] = at;
}

KERNEL(banks) {
  __shared__ volatile float words[32 * 33];
  words[threadIdx.x] = in[0];
  __syncthreads();
  float sum = 0;
  for (int i = 0; i < 256; ++i) sum += words[threadIdx.x % 32 * n + i % 32];
  out[thread_id()] = sum;
}

// Every block reads the same n words twice.
KERNEL(two_sweeps) {
  float sum = 0;
  for (int sweep = 0; sweep < 2; ++sweep) {
    for (int i = threadIdx.x; i < n; i += blockDim.x) sum += in[i];
    __syncthreads();
  }
  out[thread_id()] = sum;
}

// A block's words, and those of the block before it.
KERNEL(overlap) { out[thread_id()] = in[thread_id()] + in[thread_id() + blockDim.x]; }

KERNEL(spread_sums) { atomicAdd(&out[thread_id() * n], in[0]); }
KERNEL(grouped_sums) { atomicAdd(&out[blockIdx.x * n / gridDim.x * 64], in[0]); }
KERNEL(tickets) { out[1 + atomicAdd(reinterpret_cast<int*>(out), 1)] = in[0]; }
