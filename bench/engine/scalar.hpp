// The work of kernels.cu as plain loops, with the same parameters.
#pragma once

namespace lanewise::bench::scalar {

void saxpy(int n, float a, const float* x, const float* y, float* out);
void matrix_product(int n, const float* a, const float* b, float* c);
void collatz(int n, const unsigned* starts, float* steps);
void stencil(int n, const float* in, float* out);
void sparse_gather(int rows, const int* starts, const int* columns, const float* values,
                   const float* x, float* y);
void n_body(int n, const float* bodies, float* accelerations);
void reduction(int n, const float* in, float* sums);

inline constexpr int kReductionBlock = 256;

}  // namespace lanewise::bench::scalar
