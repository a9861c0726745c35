// The kernel of the files in this folder: it diverges, loops, and calls a function that does too.
__device__ __noinline__ int steps(int value) {
  int count = 0;
  for (; value > 1; ++count) value = value % 2 == 0 ? value / 2 : 3 * value + 1;
  return count;
}

extern "C" __global__ void collatz(int* out, int size) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= size) return;
  if (i % 4 == 0) {
    out[i] = steps(i);
  } else {
    out[2 * size - i] = steps(i + 1) + steps(i % 7);
  }
}
