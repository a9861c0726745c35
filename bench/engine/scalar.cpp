#include "scalar.hpp"

#include <algorithm>
#include <cmath>

namespace lanewise::bench::scalar {

void saxpy(int n, float a, const float* x, const float* y, float* out) {
  for (int i = 0; i < n; ++i) out[i] = a * x[i] + y[i];
}

// In the order that suits a CPU's cache, not the kernel's.
void matrix_product(int n, const float* a, const float* b, float* c) {
  std::fill_n(c, n * n, 0.0F);
  for (int row = 0; row < n; ++row) {
    for (int k = 0; k < n; ++k) {
      const float factor = a[row * n + k];
      for (int column = 0; column < n; ++column) c[row * n + column] += factor * b[k * n + column];
    }
  }
}

void collatz(int n, const unsigned* starts, float* steps) {
  for (int i = 0; i < n; ++i) {
    int count = 0;
    for (unsigned value = starts[i]; value > 1; ++count)
      value = value % 2 == 0 ? value / 2 : 3 * value + 1;
    steps[i] = count;
  }
}

void stencil(int n, const float* in, float* out) {
  for (int y = 1; y < n - 1; ++y) {
    for (int i = y * n + 1; i < y * n + n - 1; ++i)
      out[i] = 0.5F * in[i] + 0.125F * (in[i - 1] + in[i + 1] + in[i - n] + in[i + n]);
  }
}

void sparse_gather(int rows, const int* starts, const int* columns, const float* values,
                   const float* x, float* y) {
  for (int row = 0; row < rows; ++row) {
    float sum = 0;
    for (int j = starts[row]; j < starts[row + 1]; ++j) sum += values[j] * x[columns[j]];
    y[row] = sum;
  }
}

void n_body(int n, const float* bodies, float* accelerations) {
  for (int i = 0; i < 4 * n; i += 4) {
    float x = 0;
    float y = 0;
    float z = 0;
    for (int j = 0; j < 4 * n; j += 4) {
      const float dx = bodies[j] - bodies[i];
      const float dy = bodies[j + 1] - bodies[i + 1];
      const float dz = bodies[j + 2] - bodies[i + 2];
      const float inverse = 1 / std::sqrt(dx * dx + dy * dy + dz * dz + 0.01F);
      const float pull = bodies[j + 3] * inverse * inverse * inverse;
      x += dx * pull;
      y += dy * pull;
      z += dz * pull;
    }
    accelerations[i] = x;
    accelerations[i + 1] = y;
    accelerations[i + 2] = z;
  }
}

void reduction(int n, const float* in, float* sums) {
  for (int start = 0; start < n; start += kReductionBlock) {
    float sum = 0;
    for (int i = start; i < std::min(n, start + kReductionBlock); ++i) sum += in[i];
    sums[start / kReductionBlock] = sum;
  }
}

}  // namespace lanewise::bench::scalar
