// A program whose device code is linked from two files (-rdc).
#include "../harness/check.cuh"
#include "parts.cuh"

static __device__ int private_value = 20;
static __device__ __noinline__ int helper() { return 2 * private_value++; }

__global__ void call_across(int* results) {
  results[threadIdx.x] = shifted(threadIdx.x);
  if (threadIdx.x == 0) tally += helper();
}

CASE(functions_and_variables_of_another_file) {
  int* results = managed<int>(40);
  int value = 100;
  OK(cudaMemcpyToSymbol(offset, &value, sizeof value));
  call_across<<<1, 40>>>(results);
  FINISH();
  CHECK(results[0] == 100 && results[39] == 139);
  OK(cudaMemcpyFromSymbol(&value, calls, sizeof value));
  CHECK_EQ(value, 40);
  CHECK_EQ(tally, 45);
}

CASE(static_names_stay_apart) {
  int* result = managed<int>(1);
  int value = 0;
  add_private_value<<<1, 1>>>(result);
  OK(cudaMemcpyFromSymbol(&value, private_value, sizeof value));
  CHECK(*result == 300 && value == 20);
}

CASE(a_template_kernel_in_both_files) {
  int* result = managed<int>(1);
  use_from_the_other_file(result);
  store_constant<7><<<1, 1>>>(result);
  FINISH();
  CHECK(*result == 14 && tally == 15);
}
