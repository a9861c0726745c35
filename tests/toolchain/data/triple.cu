__device__ float triple(float value) { return 3 * value; }
