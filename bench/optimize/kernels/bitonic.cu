// Sorts each block's 256 keys, with their values, by a bitonic network.
constexpr int kSize = 256;

__device__ void exchange(int* keys, int* values, int a, int b) {
  const int key = keys[a];
  const int value = values[a];
  keys[a] = keys[b];
  values[a] = values[b];
  keys[b] = key;
  values[b] = value;
}

__global__ void bitonic(int* all_keys, int* all_values) {
  __shared__ int keys[kSize];
  __shared__ int values[kSize];
  const int t = threadIdx.x;
  keys[t] = all_keys[blockIdx.x * kSize + t];
  values[t] = all_values[blockIdx.x * kSize + t];
  __syncthreads();
  for (int run = 2; run <= blockDim.x; run *= 2) {
    for (int stride = run / 2; stride > 0; stride /= 2) {
      const int partner = t ^ stride;
      if (partner > t) {
        if ((t & run) == 0) {
          if (keys[t] > keys[partner]) exchange(keys, values, t, partner);
        } else {
          if (keys[t] < keys[partner]) exchange(keys, values, t, partner);
        }
      }
      __syncthreads();
    }
  }
  all_keys[blockIdx.x * kSize + t] = keys[t];
  all_values[blockIdx.x * kSize + t] = values[t];
}
