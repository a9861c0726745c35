// Each thread walks down a complete search tree, and sums the weights that it passes on each side.
__global__ void descend(const float* splits, const float* left_weights, const float* right_weights,
                        const float* queries, float2* sums, int levels) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const float query = queries[i];
  float below = 0;
  float above = 0;
  int node = 0;
  for (int level = 0; level < levels; ++level) {
    if (query < splits[node]) {
      above += right_weights[node] * (splits[node] - query);
      node = 2 * node + 1;
    } else {
      below += left_weights[node] * (query - splits[node]);
      node = 2 * node + 2;
    }
  }
  sums[i] = make_float2(below, above);
}
