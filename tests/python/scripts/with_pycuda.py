import numpy as np
import pycuda.autoinit  # noqa: F401
import pycuda.driver as cuda
from pycuda import gpuarray
from pycuda.compiler import DynamicSourceModule, SourceModule

SOURCE = """
__global__ void gather(const float* in, float* out) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const float value = in[8 * i];  // strided
  out[i] = value;                 // dense
}
"""

values = np.arange(512, dtype=np.float32)
out = np.zeros(64, np.float32)
gather = SourceModule(SOURCE, options=["-O3"]).get_function("gather")
gather(cuda.In(values), cuda.Out(out), grid=(2, 1), block=(32, 1, 1))
np.testing.assert_array_equal(out, values[::8])

np.testing.assert_array_equal((2 * gpuarray.to_gpu(values)).get(), 2 * values)

# This source stands in no file, and goes through the link API with libcudadevrt.a.
made = DynamicSourceModule(f"__global__ void fill(float* out) {{\nout[threadIdx.x] = {6 * 7}; }}")
made.get_function("fill")(cuda.Out(out), block=(64, 1, 1))
np.testing.assert_array_equal(out, 42)
