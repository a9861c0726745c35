// What a kernel's fault, or a call that is not supported, does to the calls after it.
#include <cassert>

#include "../harness/check.cuh"

namespace {
__global__ void store(int* values, int index) { values[index] = 1; }
__global__ void insist(int value) { assert(value + threadIdx.x < 40); }
__global__ void give_up() { __trap(); }

__device__ __noinline__ int descend(int depth) {
  volatile int frame[16];
  for (int i = 0; i < 16; ++i) frame[i] = depth;
  return depth == 0 ? 0 : descend(depth - 1) + (frame[depth % 16] == depth);
}
__global__ void recurse(int depth, int* result) { *result = descend(depth); }

void expect_fault(cudaError_t code) {
  OK(cudaGetLastError());
  CHECK_EQ(cudaDeviceSynchronize(), code);
}
}  // namespace

CASE(a_fault_is_late_and_sticky) {
  int *values = managed<int>(8), *other, count;
  store<<<1, 1>>>(values, 8);
  OK(cudaGetLastError());
  store<<<1, 1>>>(values, 0);
  OK(cudaLaunchHostFunc(nullptr, [](void*) { CHECK(!"runs after a fault"); }, nullptr));
  cudaError_t seen = cudaSuccess;
  const auto note = [](cudaStream_t, cudaError_t status, void* data) {
    *static_cast<cudaError_t*>(data) = status;
  };
  OK(cudaStreamAddCallback(nullptr, note, &seen, 0));
  FAILS(cudaErrorIllegalAddress, cudaMemcpy(&count, values, 4, cudaMemcpyDeviceToHost));
  CHECK_EQ(seen, cudaErrorIllegalAddress);
  CHECK_EQ(values[0], 0);
  CHECK_EQ(cudaGetLastError(), cudaErrorIllegalAddress);
  FAILS(cudaErrorIllegalAddress, cudaMalloc(&other, 4));
  OK(cudaGetDeviceCount(&count));

  OK(cudaDeviceReset());
  values = managed<int>(8);
  store<<<1, 1>>>(values, 7);
  FINISH();
  CHECK_EQ(values[7], 1);
}

CASE(every_synchronising_call_reports_a_fault) {
  static cudaEvent_t event;
  static int *device, host;
  cudaError_t (*const calls[])() = {
      [] { return cudaStreamSynchronize(nullptr); },
      [] { return cudaStreamQuery(nullptr); },
      [] { return cudaEventSynchronize(event); },
      [] { return cudaEventQuery(event); },
      [] { return cudaFree(device); },
      [] { return cudaMemcpyAsync(&host, device, 4, cudaMemcpyDeviceToHost); }};
  for (const auto synchronise : calls) {
    OK(cudaMalloc(&device, 4));
    OK(cudaEventCreate(&event));
    store<<<1, 1>>>(&host, 0);
    OK(cudaEventRecord(event));
    FAILS(cudaErrorIllegalAddress, synchronise());
    OK(cudaDeviceReset());
  }
}

CASE(blocking_launches_report_at_once) {
  setenv("CUDA_LAUNCH_BLOCKING", "1", 1);
  give_up<<<1, 1>>>();
  CHECK_EQ(cudaGetLastError(), cudaErrorLaunchFailure);
}

CASE(misaligned_store) {
  store<<<1, 1>>>(reinterpret_cast<int*>(managed<char>(16) + 2), 0);
  expect_fault(cudaErrorMisalignedAddress);
}

CASE(failed_assertion) {
  insist<<<1, 32>>>(8);
  FINISH();
  insist<<<1, 32>>>(9);
  expect_fault(cudaErrorAssert);
}

CASE(the_stack_limit_holds) {
  int* result = managed<int>(1);
  OK(cudaDeviceSetLimit(cudaLimitStackSize, 64 << 10));
  recurse<<<1, 1>>>(200, result);
  FINISH();
  CHECK_EQ(*result, 200);
  recurse<<<1, 1>>>(1000000, result);
  expect_fault(cudaErrorHardwareStackError);
}

CASE(unsupported_calls_fail) {
  cudaIpcMemHandle_t handle;
  FAILS(cudaErrorNotSupported, cudaIpcGetMemHandle(&handle, managed<int>(1)));
  FINISH();
}
