// Quicksort's partition of each block's 2,048 keys about the first: count, scan, and scatter.
constexpr int kSize = 2048;
constexpr int kThreads = 128;

__global__ void partition(const int* in, int* out) {
  __shared__ int smaller[kThreads];
  __shared__ int larger[kThreads];
  in += blockIdx.x * kSize;
  out += blockIdx.x * kSize;
  const int t = threadIdx.x;
  const int pivot = in[0];

  int below = 0;
  int above = 0;
  for (int i = t; i < kSize; i += blockDim.x) {
    if (in[i] < pivot) {
      ++below;
    } else if (in[i] > pivot) {
      ++above;
    }
  }
  smaller[t] = below;
  larger[t] = above;
  __syncthreads();
  for (int step = 1; step < kThreads; step *= 2) {
    const int more_below = t >= step ? smaller[t - step] : 0;
    const int more_above = t >= step ? larger[t - step] : 0;
    __syncthreads();
    smaller[t] += more_below;
    larger[t] += more_above;
    __syncthreads();
  }

  int left = smaller[t] - below;
  int right = kSize - larger[t];
  for (int i = t; i < kSize; i += blockDim.x) {
    const int key = in[i];
    if (key < pivot) {
      out[left++] = key;
    } else if (key > pivot) {
      out[right++] = key;
    }
  }
  for (int i = smaller[kThreads - 1] + t; i < kSize - larger[kThreads - 1]; i += blockDim.x)
    out[i] = pivot;
}
