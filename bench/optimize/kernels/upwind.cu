// The flux of an advected field, from a fifth-order WENO stencil that leans into the wind.
__device__ float square(float x) { return x * x; }

__device__ float weno(float a, float b, float c, float d, float e) {
  const float rough0 = 13.0f / 12 * square(a - 2 * b + c) + 0.25f * square(a - 4 * b + 3 * c);
  const float rough1 = 13.0f / 12 * square(b - 2 * c + d) + 0.25f * square(b - d);
  const float rough2 = 13.0f / 12 * square(c - 2 * d + e) + 0.25f * square(3 * c - 4 * d + e);
  const float w0 = 0.1f / square(1e-6f + rough0);
  const float w1 = 0.6f / square(1e-6f + rough1);
  const float w2 = 0.3f / square(1e-6f + rough2);
  return (w0 * (2 * a - 7 * b + 11 * c) + w1 * (5 * c - b + 2 * d) + w2 * (2 * c + 5 * d - e)) /
         (6 * (w0 + w1 + w2));
}

__global__ void upwind(const float* u, const float* wind, float* flux, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < 2 || i >= n - 3) return;
  if (wind[i] > 0) {
    flux[i] = wind[i] * weno(u[i - 2], u[i - 1], u[i], u[i + 1], u[i + 2]);
  } else {
    flux[i] = wind[i] * weno(u[i + 3], u[i + 2], u[i + 1], u[i], u[i - 1]);
  }
}
