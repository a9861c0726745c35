// A bottom-up merge sort of each block's 1,024 keys and values: a thread merges two runs.
constexpr int kSize = 1024;

__global__ void merge_sort(int* all_keys, int* all_values) {
  __shared__ int keys[2][kSize];
  __shared__ int values[2][kSize];
  for (int i = threadIdx.x; i < kSize; i += blockDim.x) {
    keys[0][i] = all_keys[blockIdx.x * kSize + i];
    values[0][i] = all_values[blockIdx.x * kSize + i];
  }
  __syncthreads();
  int from = 0;
  for (int width = 1; width < kSize; width *= 2, from = 1 - from) {
    const int to = 1 - from;
    for (int start = 2 * width * threadIdx.x; start < kSize; start += 2 * width * blockDim.x) {
      const int middle = start + width;
      const int end = middle + width;
      int left = start;
      int right = middle;
      for (int k = start; k < end; ++k) {
        if (left < middle && (right >= end || keys[from][left] <= keys[from][right])) {
          keys[to][k] = keys[from][left];
          values[to][k] = values[from][left];
          ++left;
        } else {
          keys[to][k] = keys[from][right];
          values[to][k] = values[from][right];
          ++right;
        }
      }
    }
    __syncthreads();
  }
  for (int i = threadIdx.x; i < kSize; i += blockDim.x) {
    all_keys[blockIdx.x * kSize + i] = keys[from][i];
    all_values[blockIdx.x * kSize + i] = values[from][i];
  }
}
