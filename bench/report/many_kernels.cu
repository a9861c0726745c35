// 200 different kernels, each with loops, divergence and strided loads, for a large profile.
#include <utility>

template <int kSeed>
__global__ void step(const float* in, float* out) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  float x = in[i];
#pragma unroll
  for (int round = 0; round < 8 + kSeed % 16; ++round) {
    x += in[i * (1 + kSeed % 4) + round];
#pragma unroll 1
    for (int trip = 0; trip < (i + round) % 3; ++trip) x = __sinf(x) * (kSeed + round);
  }
  out[i] = x;
}

template <int... kSeeds>
void launch(const float* in, float* out, std::integer_sequence<int, kSeeds...>) {
  (step<kSeeds><<<4, 128>>>(in, out), ...);
}

int main() {
  float* data = nullptr;
  cudaMalloc(&data, 8192 * sizeof(float));
  cudaMemset(data, 0, 8192 * sizeof(float));
  launch(data, data + 4096, std::make_integer_sequence<int, 200>());
  return cudaDeviceSynchronize();
}
