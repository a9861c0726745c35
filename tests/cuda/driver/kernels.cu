// What the tests of the driver API load, as PTX, as cubins and as a fatbin.
__device__ int bias = 100;

extern "C" __global__ void scale(int* values, char unused, int factor) {
  values[threadIdx.x] = values[threadIdx.x] * factor + bias + unused;
}

extern "C" __global__ void sample(float* out, cudaTextureObject_t texture) {
  *out = tex2D<float>(texture, 1, 1);
}
