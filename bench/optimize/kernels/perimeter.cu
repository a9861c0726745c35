// The perimeter step of a blocked LU factorisation. Half of a warp solves a tile of the top row
// with the diagonal tile's L, and the other half a tile of the left column with its U.
constexpr int kTile = 16;

__global__ void perimeter(const float* diagonal, float* top, float* side) {
  __shared__ float lu[kTile][kTile];
  __shared__ float row[kTile][kTile];
  __shared__ float column[kTile][kTile + 1];
  top += blockIdx.x * kTile * kTile;
  side += blockIdx.x * kTile * kTile;
  const int t = threadIdx.x % kTile;

  if (threadIdx.x < kTile) {
    for (int i = 0; i < kTile / 2; ++i) lu[i][t] = diagonal[i * kTile + t];
    for (int i = 0; i < kTile; ++i) row[i][t] = top[i * kTile + t];
  } else {
    for (int i = kTile / 2; i < kTile; ++i) lu[i][t] = diagonal[i * kTile + t];
    for (int i = 0; i < kTile; ++i) column[i][t] = side[i * kTile + t];
  }
  __syncthreads();
  if (threadIdx.x < kTile) {
    for (int i = 1; i < kTile; ++i) {
      for (int j = 0; j < i; ++j) row[i][t] -= lu[i][j] * row[j][t];
    }
  } else {
    for (int i = 0; i < kTile; ++i) {
      for (int j = 0; j < i; ++j) column[t][i] -= column[t][j] * lu[j][i];
      column[t][i] /= lu[i][i];
    }
  }
  __syncthreads();
  if (threadIdx.x < kTile) {
    for (int i = 1; i < kTile; ++i) top[i * kTile + t] = row[i][t];
  } else {
    for (int i = 0; i < kTile; ++i) side[i * kTile + t] = column[i][t];
  }
}
