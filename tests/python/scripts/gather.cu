extern "C" __global__ void gather(const float* in, float* out) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const float value = in[8 * i];  // strided
  out[i] = value;                 // dense
}
