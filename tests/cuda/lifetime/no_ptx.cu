// Built without PTX, and linked beside files that have it.
#include "../harness/check.cuh"

__global__ void machine_code_only(int* value) { *value = 1; }

CASE(a_file_without_ptx_fails_alone) {
  machine_code_only<<<1, 1>>>(managed<int>(1));
  CHECK_EQ(cudaGetLastError(), cudaErrorNoKernelImageForDevice);
  FINISH();
}
