// Transposes a matrix through a tile in shared memory. transpose.toml launches it.
#ifndef PADDING
#define PADDING 0
#endif
#ifndef ROWS
#define ROWS 8  // of threads in a block; each moves 32 / ROWS elements
#endif

__global__ void transpose(const float* in, float* out, int size) {
  __shared__ float tile[32][32 + PADDING];
  const int left = blockIdx.x * 32;
  const int top = blockIdx.y * 32;
  const int x = threadIdx.x;
  for (int y = threadIdx.y; y < 32; y += ROWS) {
    if (top + y < size && left + x < size) tile[y][x] = in[(top + y) * size + left + x];
  }
  __syncthreads();
  for (int y = threadIdx.y; y < 32; y += ROWS) {
    if (left + y < size && top + x < size) out[(left + y) * size + top + x] = tile[x][y];
  }
}
