// The tests know this file's line numbers.
__device__ float triple(float value);

__device__ __forceinline__ float square_plus_one(float value) {
  return value * value + 1;  // line 5
}

extern "C" __global__ void accumulate(float* sums, const float* values, int count) {
  for (int index = 0; index < count; ++index) {
    const float value = values[index];                           // line 10
    if (value > 0) sums[threadIdx.x] += square_plus_one(value);  // line 11
  }
#ifdef __CUDACC_RDC__
  sums[0] = triple(sums[0]);
#endif
}

extern "C" __global__ void divide(float* values) { values[0] = values[1] / values[2]; }

int main() { accumulate<<<1, 32>>>(nullptr, nullptr, 0); }
