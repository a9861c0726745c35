// The distance from each point to its own shape: a switch whose cases are only a little alike.
__global__ void distance(const float4* points, const float4* sizes, const int* kinds, float* out) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const float4 p = points[i];
  const float4 s = sizes[i];
  switch (kinds[i]) {
    case 0:  // a sphere
      out[i] = sqrtf(p.x * p.x + p.y * p.y + p.z * p.z) - s.x;
      break;
    case 1: {  // a box
      const float x = fmaxf(fabsf(p.x) - s.x, 0);
      const float y = fmaxf(fabsf(p.y) - s.y, 0);
      const float z = fmaxf(fabsf(p.z) - s.z, 0);
      out[i] = sqrtf(x * x + y * y + z * z);
      break;
    }
    case 2: {  // a torus
      const float ring = sqrtf(p.x * p.x + p.z * p.z) - s.x;
      out[i] = sqrtf(ring * ring + p.y * p.y) - s.y;
      break;
    }
    default: {  // a capsule
      const float y = p.y - fminf(fmaxf(p.y, 0), s.y);
      out[i] = sqrtf(p.x * p.x + y * y + p.z * p.z) - s.x;
    }
  }
}
