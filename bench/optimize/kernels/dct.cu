// The 8 by 8 DCT of image tiles in fixed point, then quantisation, which rounds by sign.
__global__ void dct(const short* image, const short* cosines, const short* steps, short* out) {
  __shared__ int tile[8][8];
  __shared__ int rows[8][8];
  const int x = threadIdx.x;
  const int y = threadIdx.y;
  const int at = blockIdx.x * 64 + y * 8 + x;
  tile[y][x] = image[at];
  __syncthreads();
  int sum = 0;
  for (int k = 0; k < 8; ++k) sum += tile[y][k] * cosines[x * 8 + k];
  rows[y][x] = sum >> 8;
  __syncthreads();
  sum = 0;
  for (int k = 0; k < 8; ++k) sum += rows[k][x] * cosines[y * 8 + k];

  int value = sum >> 8;
  const int step = steps[y * 8 + x];
  if (value < 0) {
    value = (-value + step / 2) / step;
    value = -value;
  } else {
    value = (value + step / 2) / step;
  }
  out[at] = value * step;
}
