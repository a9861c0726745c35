// Threads working together: atomics, warp-wide instructions, barriers, locks and groups.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

#include "../harness/check.cuh"

namespace cg = cooperative_groups;

namespace {
constexpr unsigned kAll = 0xffffffff;

struct Tallies {
  int sum, least, most, in_shared;
  unsigned bits, parity, wrapped;
  unsigned long long wide;
  float halves;
  double by_swapping;
};

__global__ void tally(Tallies* all) {
  __shared__ int in_block;
  const int thread = global_thread();
  if (threadIdx.x == 0) in_block = 0;
  __syncthreads();
  atomicAdd(&in_block, 2);
  atomicSub(&all->sum, thread);
  atomicMin(&all->least, 100 - thread);
  atomicMax(&all->most, thread % 777);
  atomicOr(&all->bits, 1u << thread % 20);
  atomicXor(&all->parity, thread + 1);
  atomicInc(&all->wrapped, 9);
  atomicAdd(&all->wide, 1ull << 33);
  atomicAdd(&all->halves, 0.5f);
  auto* word = reinterpret_cast<unsigned long long*>(&all->by_swapping);
  unsigned long long seen = 0, assumed;
  do {
    assumed = seen;
    seen = atomicCAS(word, assumed, __double_as_longlong(__longlong_as_double(assumed) + 0.25));
  } while (seen != assumed);
  __syncthreads();
  if (threadIdx.x == 0) atomicAdd(&all->in_shared, in_block);
}

struct Exchanged {
  int broadcast, up, down;
  double flipped;
  unsigned ballot, any, all, peers, sum, least, in_branch;
};

__global__ void exchange(Exchanged* results) {
  const int lane = threadIdx.x;
  Exchanged& own = results[lane];
  own.broadcast = __shfl_sync(kAll, lane * lane, 3, 8);
  own.up = __shfl_up_sync(kAll, lane, 2, 16);
  own.down = __shfl_down_sync(kAll, lane, 5);
  own.flipped = __shfl_xor_sync(kAll, lane + 0.5, 9);
  own.ballot = __ballot_sync(kAll, lane % 4 == 1);
  own.any = __any_sync(kAll, lane == 31);
  own.all = __all_sync(kAll, lane != 31);
  own.peers = __match_any_sync(kAll, lane / 4);
  own.sum = __reduce_add_sync(kAll, lane);
  own.least = __reduce_min_sync(own.peers, lane + 7);
  // Each half arrives by a path of its own.
  if (lane % 2 == 0) {
    own.in_branch = __shfl_xor_sync(kAll, 100 + lane, 1);
  } else {
    own.in_branch = 2 * __shfl_xor_sync(kAll, 200 + lane, 1);
  }
}

__global__ void count_at_barriers(int* results) {
  const int count = __syncthreads_count(threadIdx.x % 7 == 0);
  const int all = __syncthreads_and(threadIdx.x < 70) != 0;
  const int any = __syncthreads_or(threadIdx.x == 70) != 0;
  results[threadIdx.x] = 100 * count + 10 * all + any;
}

__global__ void count_under_a_lock(int* lock, volatile int* count) {
  while (atomicCAS(lock, 0, 1) != 0) {
  }
  __threadfence();
  *count = *count + 1;
  __threadfence();
  atomicExch(lock, 0);
}

// Each thread waits for the one after it, in its own warp or the next.
__global__ void pass_backwards(volatile int* turn, int* order) {
  const int place = blockDim.x - 1 - threadIdx.x;
  while (*turn != place) {
  }
  order[place] = threadIdx.x;
  __threadfence();
  *turn = place + 1;
}

__global__ void use_groups(int4* results) {
  const auto block = cg::this_thread_block();
  const auto tile = cg::tiled_partition<8>(block);
  const int thread = block.thread_rank();
  const int sum = cg::reduce(tile, thread, cg::plus<int>());
  const int prefix = cg::inclusive_scan(tile, 2);
  const int class_size = cg::labeled_partition(cg::tiled_partition<32>(block), thread % 3).size();
  const int wide = cg::reduce(cg::tiled_partition<64>(block), thread, cg::greater<int>());
  results[thread] = {sum, prefix, class_size, wide};
}

__global__ void rotate_across_the_grid(int* values, int rounds) {
  const auto grid = cg::this_grid();
  const int thread = grid.thread_rank();
  for (int round = 0; round < rounds; ++round) {
    const int taken = values[(thread + 100) % grid.size()];
    grid.sync();
    values[thread] = taken;
    grid.sync();
  }
}
}  // namespace

CASE(atomics) {
  constexpr int kThreads = 13 * 96;
  Tallies* all = managed<Tallies>(1);
  tally<<<13, 96>>>(all);
  FINISH();
  CHECK_EQ(all->sum, -kThreads * (kThreads - 1) / 2);
  CHECK_EQ(all->least, 101 - kThreads);
  CHECK_EQ(all->most, 776);
  CHECK_EQ(all->in_shared, 2 * kThreads);
  CHECK_EQ(all->bits, 0xfffff);
  CHECK_EQ(all->parity, kThreads);
  CHECK_EQ(all->wrapped, kThreads % 10);
  CHECK_EQ(all->wide >> 33, kThreads);
  CHECK_EQ(all->halves, kThreads / 2);
  CHECK_EQ(all->by_swapping, kThreads / 4);
}

CASE(shuffles_votes_matches_and_reductions) {
  Exchanged* results = managed<Exchanged>(32);
  exchange<<<1, 32>>>(results);
  FINISH();
  for (int lane = 0; lane < 32; ++lane) {
    const Exchanged& own = results[lane];
    CHECK_EQ(own.broadcast, (lane / 8 * 8 + 3) * (lane / 8 * 8 + 3));
    CHECK_EQ(own.up, lane % 16 < 2 ? lane : lane - 2);
    CHECK_EQ(own.down, lane > 26 ? lane : lane + 5);
    CHECK_EQ(own.flipped, (lane ^ 9) + 0.5);
    CHECK(own.ballot == 0x22222222 && own.any == 1 && own.all == 0 && own.sum == 496);
    CHECK_EQ(own.peers, 0xfu << lane / 4 * 4);
    CHECK_EQ(own.least, lane / 4 * 4 + 7);
    CHECK_EQ(own.in_branch, lane % 2 == 0 ? 201 + lane : 2 * (99 + lane));
  }
}

CASE(barriers_reduce_over_a_partial_warp) {
  int* results = managed<int>(70);
  count_at_barriers<<<1, 70>>>(results);
  FINISH();
  for (int i = 0; i < 70; ++i) CHECK_EQ(results[i], 1010);
}

CASE(a_lock_inside_a_warp) {
  int* words = managed<int>(2);
  count_under_a_lock<<<4, 64>>>(words, words + 1);
  FINISH();
  CHECK_EQ(words[1], 256);
}

CASE(threads_wait_for_later_threads) {
  int* order = managed<int>(96);
  pass_backwards<<<1, 96>>>(managed<int>(1), order);
  FINISH();
  for (int i = 0; i < 96; ++i) CHECK_EQ(order[i], 95 - i);
}

CASE(cooperative_groups) {
  int4* results = managed<int4>(128);
  use_groups<<<1, 128>>>(results);
  FINISH();
  for (int thread = 0; thread < 128; ++thread) {
    CHECK_EQ(results[thread].x, thread / 8 * 64 + 28);
    CHECK_EQ(results[thread].y, 2 * (thread % 8 + 1));
    CHECK_EQ(results[thread].z, thread % 32 % 3 == 2 ? 10 : 11);
    CHECK_EQ(results[thread].w, thread | 63);
  }
}

CASE(grid_sync) {
  constexpr int kThreads = 40 * 64;
  int* values = managed<int>(kThreads);
  for (int i = 0; i < kThreads; ++i) values[i] = i;
  int rounds = 5;
  void* arguments[] = {&values, &rounds};
  OK(cudaLaunchCooperativeKernel(rotate_across_the_grid, 40, 64, arguments));
  FINISH();
  for (int i = 0; i < kThreads; ++i) CHECK_EQ(values[i], (i + 500) % kThreads);
}
