// The latency of shared memory, the caches and DRAM: one thread follows a chain of pointers.
#include <numeric>
#include <random>

#include "../card.cuh"

constexpr int kSteps = 16384;
constexpr std::size_t kLineWords = 128 / sizeof(void*);

__global__ void chase_shared(long long* cycles, unsigned* out) {
  __shared__ unsigned self;
  unsigned at = __cvta_generic_to_shared(&self);
  self = at;
  at += threadIdx.x;  // not uniform, as far as ptxas knows
  time_block<32>(cycles, kSteps, [&](int) {
    asm volatile("ld.shared.u32 %0, [%0];" : "+r"(at)::"memory");
  });
  *out = at;
}

__constant__ unsigned zeros[32];

__global__ void chase_constant(long long* cycles, unsigned* out) {
  std::size_t at = __cvta_generic_to_constant(zeros) + threadIdx.x;
  unsigned next = 0;
  time_block<32>(cycles, kSteps, [&](int) {
    asm volatile("ld.const.u32 %0, [%1];" : "=r"(next) : "l"(at + next));
  });
  *out = next;
}

__global__ void link(void** words, const unsigned* order, unsigned lines) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < lines) words[order[i] * kLineWords] = &words[order[(i + 1) % lines] * kLineWords];
}

// A whole lap fills the caches, and the steps after it are timed.
__global__ void chase_global(long long* cycles, void** words, unsigned lines) {
  void* at = words + threadIdx.x;
  const auto step = [&](int) { asm volatile("ld.global.ca.u64 %0, [%0];" : "+l"(at)); };
  for (unsigned i = 0; i < lines; ++i) step(i);
  time_block<32>(cycles, kSteps, step);
  words[1] = at;
}

double global_latency(std::size_t kib) {
  const unsigned lines = kib * 1024 / 128;
  std::vector<unsigned> order(lines);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, std::mt19937(1));
  const Buffer<unsigned> shuffled(order);
  const Buffer<void*> words(lines * kLineWords);
  const Buffer<long long> cycles(1);
  link<<<(lines + 255) / 256, 256>>>(words.data(), shuffled.data(), lines);
  chase_global<<<1, 1>>>(cycles.data(), words.data(), lines);
  return static_cast<double>(cycles.read()[0]) / kSteps;
}

// An atomic goes to the partition of L2 that owns its line, so lines are either near or far.
__global__ void chase_atomic(long long* cycles, unsigned* word) {
  unsigned value = threadIdx.x;
  time_block<8>(cycles, 256, [&](int) { value = atomicExch(word + threadIdx.x, value); });
  word[1] = value;
}

void measure_atomics() {
  constexpr int kLines = 128;
  constexpr int kWordsApart = 4224 / 4;
  const Buffer<unsigned> words(kLines * kWordsApart);
  std::vector<double> latencies;
  for (int line = 0; line < kLines; ++line)
    latencies.push_back(cycles_of(chase_atomic, 1, words.data() + line * kWordsApart) / 256);
  std::ranges::sort(latencies);
  report("global atomic latency: lower quartile of lines", latencies[kLines / 4], "cycles");
  report("global atomic latency: upper quartile of lines", latencies[3 * kLines / 4], "cycles");
}

int main() {
  const Buffer<unsigned> out(1);
  report("shared latency", cycles_of(chase_shared, 1, out.data()) / kSteps, "cycles");
  report("constant latency with an add", cycles_of(chase_constant, 1, out.data()) / kSteps,
         "cycles");
  for (const int kib : {16, 128, 192, 224, 256, 512})
    report("load latency over " + std::to_string(kib) + " KiB", global_latency(kib), "cycles");
  for (const int mib : {2, 8, 16, 20, 24, 28, 32, 36, 40, 48, 56, 64, 96, 256})
    report("load latency over " + std::to_string(mib) + " MiB", global_latency(1024 * mib),
           "cycles");
  measure_atomics();
}
