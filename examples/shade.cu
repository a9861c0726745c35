// Lights an image whose pixels are of two materials. It is slow on purpose: docs/tutorial.md finds
// out why, and mends it.
#include <cstdio>
#include <random>

constexpr int kSize = 1024;
constexpr int kLights = 16;

__constant__ float2 lights[kLights];

__global__ void shade(const float* height, const bool* is_metal, float* image) {
#ifdef BY_ROWS
  const int i = blockIdx.y * kSize + blockIdx.x * blockDim.x + threadIdx.x;
#else
  const int i = (blockIdx.x * blockDim.x + threadIdx.x) * kSize + blockIdx.y;
#endif
  const float h = height[i];
  float sum = 0;
  if (is_metal[i]) {
    for (const float2 light : lights) {
      const float d = light.x - 1.5f * h;
      sum += light.y * __expf(-8 * d * d) * rsqrtf(d * d + 0.25f);
    }
  } else {
    for (const float2 light : lights) {
      const float d = light.x - 0.5f * h;
      sum += light.y * __expf(-2 * d * d) * rsqrtf(d * d + 4);
    }
  }
  image[i] = sum;
}

int main() {
  constexpr int kPixels = kSize * kSize;
  float* height = nullptr;
  bool* is_metal = nullptr;
  float* image = nullptr;
  cudaMallocManaged(&height, kPixels * sizeof *height);
  cudaMallocManaged(&is_metal, kPixels * sizeof *is_metal);
  cudaMallocManaged(&image, kPixels * sizeof *image);
  std::mt19937 random(1);
  const auto share = [&] { return random() % 1000 / 1000.0f; };
  for (int i = 0; i < kPixels; ++i) {
    height[i] = share();
    is_metal[i] = share() < 0.3f;
  }
  float2 placed[kLights];
  for (float2& light : placed) light = {share(), share()};
  cudaMemcpyToSymbol(lights, placed, sizeof placed);

  shade<<<dim3(kSize / 256, kSize), 256>>>(height, is_metal, image);
  if (cudaDeviceSynchronize() != cudaSuccess) return 1;
  double total = 0;
  for (int i = 0; i < kPixels; ++i) total += image[i];
  std::printf("mean brightness %.6f\n", total / kPixels);
}
