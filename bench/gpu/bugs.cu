// Kernels with one bug each, and controls with none. `bugs` lists them, and `bugs NAME` runs one
// and prints the runtime's answer: on a card, under compute-sanitizer, or under `lanewise run`.
#include <cuda_pipeline.h>

#include <cstdio>
#include <cstring>
#include <vector>

namespace {

constexpr int kThreads = 64;

// `data` has kThreads zeros and `fresh` as many unwritten words. `one` hides an index from nvcc.
using Kernel = void (*)(int* data, int* fresh, int* freed, int one);
struct Bug {
  const char* name;
  Kernel kernel;
};
std::vector<Bug> bugs;

#define BUG(name)                                                   \
  __global__ void name(int* data, int* fresh, int* freed, int one); \
  const bool has_##name = (bugs.push_back({#name, name}), true);    \
  __global__ void name(int* data, int* fresh, int* freed, int one)

template <typename T>
__device__ T* shifted(void* pointer, int bytes) {
  return reinterpret_cast<T*>(static_cast<char*>(pointer) + bytes);
}

__constant__ int table[8];
__constant__ int next_table[8];
__device__ int variable[8];

BUG(none) { data[threadIdx.x] = one; }
BUG(global_store_past_end) { data[threadIdx.x + one] = 1; }
BUG(global_load_past_end) { fresh[threadIdx.x] = data[threadIdx.x + one]; }
BUG(global_store_before_start) { data[int(threadIdx.x) - one] = 1; }
BUG(global_store_far_away) { data[std::size_t(one) << 36] = 1; }
BUG(global_atomic_past_end) { atomicAdd(data + kThreads * one, 1); }
BUG(global_store_in_next_allocation) { data[(fresh - data) * one + threadIdx.x] = 1; }
BUG(variable_store_past_end) { variable[8 * one] = 1; }
BUG(null_store) { *shifted<int>(nullptr, 4 * one) = 1; }
BUG(use_after_free) { freed[threadIdx.x] = 1; }
BUG(global_misaligned_load) { fresh[threadIdx.x] = *shifted<int>(data, 2 * one); }
BUG(global_misaligned_vector) { *shifted<int4>(data, 8 * one) = {one, one, one, one}; }
BUG(global_misaligned_atomic) { atomicAdd(shifted<int>(data, one), 1); }
BUG(constant_load_in_next_array) { data[threadIdx.x] = table[8 * one] + next_table[8 * one]; }
BUG(constant_load_far_away) { data[threadIdx.x] = table[one << 20]; }

__device__ void use_shared(int* data, int bytes) {
  __shared__ int tile[kThreads];
  *shifted<volatile int>(tile + threadIdx.x, bytes) = 1;
  data[threadIdx.x] = *shifted<volatile int>(tile + threadIdx.x, bytes);
}
BUG(shared_store_past_end) { use_shared(data, 4 * one); }
BUG(shared_store_far_away) { use_shared(data, one << 20); }
BUG(shared_misaligned_store) { use_shared(data, -2 * one * int(threadIdx.x != 0)); }
BUG(shared_store_in_next_array) {
  __shared__ volatile int first[kThreads], second[kThreads];
  second[threadIdx.x] = 0;
  __syncthreads();
  first[threadIdx.x + one] = 1;
  __syncthreads();
  data[threadIdx.x] = second[threadIdx.x];
}

__device__ void use_local(int* data, int bytes) {
  int own[8];
  for (int i = 0; i < 8; ++i) *shifted<volatile int>(own, 4 * i) = i;
  *shifted<volatile int>(own, bytes) = 1;
  data[threadIdx.x] = *shifted<volatile int>(own, bytes);
}
BUG(local_store_past_end) { use_local(data, 32 * one); }
BUG(local_store_far_away) { use_local(data, one << 22); }
BUG(local_misaligned_store) { use_local(data, 2 * one); }

BUG(heap_store_past_end) {
  auto* block = static_cast<volatile int*>(malloc(16));
  block[4 * one] = 1;
  free(const_cast<int*>(block));
}
BUG(heap_double_free) {
  void* volatile block = malloc(16 * one);
  free(block);
  free(block);
}
BUG(heap_free_of_other_memory) { free(data + one); }
BUG(call_of_null) { reinterpret_cast<void (*)()>(std::size_t(one - 1))(); }

BUG(global_read_of_unwritten) { data[threadIdx.x] = fresh[threadIdx.x]; }
BUG(shared_read_of_unwritten) {
  __shared__ volatile int tile[kThreads];
  data[threadIdx.x] = tile[threadIdx.x];
}

template <typename Wait>
__device__ void exchange(int* data, unsigned distance, Wait wait) {
  __shared__ int tile[kThreads];
  tile[threadIdx.x] = threadIdx.x;
  wait();
  data[threadIdx.x] = tile[threadIdx.x ^ distance];
}
BUG(none_with_barrier) {
  exchange(data, 32 * one, [] { __syncthreads(); });
}
BUG(none_with_warp_barrier) {
  exchange(data, one, [] { __syncwarp(); });
}
BUG(shared_race_of_warps) {
  exchange(data, 32 * one, [] { __syncwarp(); });
}
BUG(shared_race_of_lanes) {
  exchange(data, one, [] {});
}
BUG(global_race_of_warps) { data[threadIdx.x % 32] += threadIdx.x; }
BUG(copy_used_before_wait) {
  __shared__ int tile[kThreads];
  __pipeline_memcpy_async(tile + threadIdx.x, data + threadIdx.x, sizeof(int));
  __pipeline_commit();
  fresh[threadIdx.x] = tile[threadIdx.x * one];
  __pipeline_wait_prior(0);
}

BUG(none_with_exit_before_barrier) {
  if (threadIdx.x >= 48 * one) return;
  __syncthreads();
  data[threadIdx.x] = 1;
}
BUG(barrier_in_a_branch) {
  if (threadIdx.x < 48 * one) __syncthreads();
  data[threadIdx.x] = 1;
}
BUG(mask_without_the_caller) { data[threadIdx.x] = __shfl_sync(0xFFFF * one, threadIdx.x, 0); }
BUG(shuffle_from_an_absent_lane) {
  if (threadIdx.x < 16) data[threadIdx.x] = __shfl_sync(0xFFFF, threadIdx.x, 20 * one);
}

}  // namespace

int main(int count, char** arguments) {
  for (const Bug& bug : bugs) {
    if (count == 1) std::puts(bug.name);
    if (count == 1 || std::strcmp(arguments[1], bug.name) != 0) continue;
    int* buffers[3];
    for (int*& buffer : buffers) cudaMalloc(&buffer, kThreads * sizeof(int));
    cudaMemset(buffers[0], 0, kThreads * sizeof(int));
    cudaFree(buffers[2]);
    bug.kernel<<<1, kThreads>>>(buffers[0], buffers[1], buffers[2], 1);
    std::puts(cudaGetErrorName(cudaDeviceSynchronize()));
  }
}
