// `escape` holds the loop nest that is planted in `shade`. The tests know this file's line numbers.
extern "C" __global__ void escape(const float* points, int* steps, int count, int limit) {
  int total = 0;
#pragma unroll 1
  for (int point = threadIdx.x; point < count; point += 64) {  // line 5
    float x = points[point];
#pragma unroll 1
    for (int step = 0; step < limit && x < 4.5f; ++step) {  // line 8
      x = __sinf(x) * 1.75f + x * x;
      total += x > 0.125f;
    }
  }
  steps[threadIdx.x] = total;
}

extern "C" __global__ void shade(double* image, int width, int depth, const float* samples) {
  __shared__ double row[64];
  double sum = 0;
#pragma unroll 1
  for (int column = 0; column < width; ++column) {  // line 20
    row[threadIdx.x] = image[column * 64 + threadIdx.x];
    __syncthreads();
    sum += row[63 - threadIdx.x];
  }
  int hits = 0;
#pragma unroll 1
  for (int sample = threadIdx.y; sample < width; sample += 64) {  // line 27
    float value = samples[sample];
#pragma unroll 1
    for (int level = 0; level < depth && value < 4.5f; ++level) {  // line 30
      value = __sinf(value) * 1.75f + value * value;
      hits += value > 0.125f;
    }
  }
  image[blockIdx.x] = sum * hits;
}

extern "C" __global__ void add(float* out, const float* left, const float* right, int count) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < count) out[index] = left[index] + right[index];
}

extern "C" __global__ void divide(float* out, const float* left, const float* right, int count) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < count) out[index] = left[index] / right[index];
}

extern "C" __global__ void tally(const unsigned char* bytes, unsigned* bins, int count) {
  unsigned sum = 0;
  for (int index = threadIdx.x; index < count; index += blockDim.x) sum += __popc(bytes[index]);
  for (int lanes = 16; lanes > 0; lanes /= 2) sum += __shfl_down_sync(~0U, sum, lanes);
  if (threadIdx.x % 32 == 0) atomicAdd(bins, sum);
}
