// The best case: two long arms of like shape, on different data, and every warp takes both.
__device__ float churn(float x, float y, float a, float b) {
#pragma unroll
  for (int round = 0; round < 48; ++round) {
    x = x * a + y;
    y = y * b + x;
  }
  return x + y;
}

__global__ void long_arms(const float* p, const float* q, float* left, float* right, float a,
                          float b) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i % 2 == 0) {
    left[i / 2] = churn(p[i / 2], a, a, b);
  } else {
    right[i / 2] = churn(b, q[i / 2], b, a);
  }
}
