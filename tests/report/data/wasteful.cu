// Two kernels that waste in different ways. Their comments are markup, which a page must not run.
template <int kStride>
__global__ void gather(const float* in, float* out) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = in[i * kStride];  // </script><img src=x onerror="window.ran=1"> <!-- &lt;
}

__global__ void wander(float* out) {
  float x = 0.5f + out[blockIdx.x * blockDim.x + threadIdx.x];
#pragma unroll 1
  for (int step = 0; step < 40 * (threadIdx.x % 32); ++step) {
    x = __sinf(x);
  }
  out[blockIdx.x * blockDim.x + threadIdx.x] = x;
}

int main() {
  constexpr int kThreads = 256 * 128;
  float* in = nullptr;
  float* out = nullptr;
  cudaMalloc(&in, 16 * kThreads * sizeof(float));
  cudaMalloc(&out, kThreads * sizeof(float));
  cudaMemset(in, 0, 16 * kThreads * sizeof(float));
  gather<16><<<256, 128>>>(in, out);
  wander<<<256, 128>>>(out);
  return cudaDeviceSynchronize();
}
