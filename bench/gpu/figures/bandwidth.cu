// The bandwidth of shared memory, the caches and DRAM, and the rate of contended atomics.
#include "../card.cuh"

constexpr int kTurns = 2048;
constexpr int kThreads = 1024;
constexpr std::size_t kMiB = 1 << 20;

// Each lane loads element `lane * stride >> shift`.
template <int kBytes>
__global__ void load_shared(long long* cycles, unsigned stride, unsigned shift) {
  __shared__ __align__(128) char tile[16384];
  const unsigned at =
      __cvta_generic_to_shared(tile) + (threadIdx.x % 32 * stride >> shift) * kBytes;
  time_block<16>(cycles, kTurns, [&](int) {
    if (kBytes == 4) asm volatile("{ .reg .b32 a; ld.volatile.shared.u32 a, [%0]; }" ::"r"(at));
    if (kBytes == 8) asm volatile("{ .reg .b64 a; ld.volatile.shared.u64 a, [%0]; }" ::"r"(at));
    if (kBytes == 16)
      asm volatile("{ .reg .b64 a, b; ld.volatile.shared.v2.u64 {a, b}, [%0]; }" ::"r"(at));
  });
}

template <int kBytes>
void measure_shared() {
  const auto row = [](const char* pattern, unsigned stride, unsigned shift) {
    report("shared load of " + std::to_string(kBytes) + " bytes: " + pattern,
           cycles_of(load_shared<kBytes>, kThreads, stride, shift) / (kTurns * kThreads / 32),
           "cycles/request/SM");
  };
  row("dense", 1, 0);
  row("one address", 0, 0);
  row("pairs of lanes", 1, 1);
  row("stride 2", 2, 0);
  row("stride 32", 32, 0);
}

__device__ unsigned fold(unsigned value) { return value; }
__device__ unsigned fold(uint4 value) { return value.x ^ value.y ^ value.z ^ value.w; }

// One block reads `mask + 1` elements again and again.
template <typename T, bool kBypassesL1>
__global__ void load_cached(long long* cycles, T* data, unsigned mask) {
  unsigned sum = 0;
  time_block<1>(cycles, kTurns / 8, [&](int turn) {
    const T* from = data + (turn * 8 * kThreads & mask) + threadIdx.x;
    for (int i = 0; i < 8; ++i)
      sum ^= fold(kBypassesL1 ? __ldcg(from + i * kThreads) : __ldca(from + i * kThreads));
  });
  if (sum == 1) *data = {};
}

template <typename T, bool kBypassesL1>
void measure_one_sm(const std::string& cache, unsigned bytes) {
  const Buffer<T> data(bytes / sizeof(T));
  const double cycles = cycles_of(load_cached<T, kBypassesL1>, kThreads, data.data(),
                                  static_cast<unsigned>(bytes / sizeof(T) - 1));
  report(cache + " to one SM in loads of " + std::to_string(sizeof(T)) + " bytes",
         sizeof(T) * kTurns * kThreads / cycles, "bytes/cycle");
}

constexpr int kStreamThreads = 256;
constexpr int kPerThread = 4;
constexpr int kPerBlock = kStreamThreads * kPerThread;

enum class Stream { read, write, copy };

// The blocks go round `pieces` pieces of the buffer.
template <Stream kKind>
__global__ void stream(uint4* data, uint4* other, unsigned pieces) {
  const std::size_t at = std::size_t{blockIdx.x % pieces} * kPerBlock + threadIdx.x;
  uint4 values[kPerThread];
  unsigned sum = 0;
  for (int i = 0; i < kPerThread; ++i) {
    const unsigned noise = (at + i) * 2654435761U;
    values[i] = kKind == Stream::write ? uint4{noise, noise * 3, noise * 5, noise * 7}
                                       : __ldcg(data + at + i * kStreamThreads);
    sum |= values[i].x | values[i].y | values[i].z | values[i].w;
  }
  if (kKind == Stream::read && sum != 1) return;
  for (int i = 0; i < kPerThread; ++i) other[at + i * kStreamThreads] = values[i];
}

void measure_streams() {
  constexpr std::size_t kBytes = 2048 * kMiB;
  constexpr std::size_t kPieceBytes = kPerBlock * sizeof(uint4);
  const Buffer<uint4> data(kBytes / sizeof(uint4));
  const Buffer<uint4> other(kBytes / sizeof(uint4));
  const auto row = [&](const char* verb, auto kernel, std::size_t mib, uint4* to, int directions) {
    const double time = microseconds([&] {
      kernel<<<kBytes / kPieceBytes, kStreamThreads>>>(data.data(), to, mib * kMiB / kPieceBytes);
    });
    report(verb + (" over " + std::to_string(mib)) + " MiB", directions * kBytes / time / 1000,
           "GB/s");
  };
  for (const int mib : {8, 16, 32, 2048}) row("write", stream<Stream::write>, mib, data.data(), 1);
  for (const int mib : {4, 8, 16, 20, 24, 28, 32, 36, 40, 48, 64, 2048})
    row("read", stream<Stream::read>, mib, other.data(), 1);
  row("copy", stream<Stream::copy>, 2048, other.data(), 2);
}

// Threads add to `count` elements that lie `stride` apart.
template <typename T>
__global__ void add_global(T* data, unsigned count, unsigned stride) {
  atomicAdd(data + (blockIdx.x * blockDim.x + threadIdx.x) % count * stride,
            static_cast<T>(threadIdx.x));
}

template <typename T>
__global__ void add_shared(long long* cycles, unsigned count) {
  __shared__ T sums[kThreads];
  sums[threadIdx.x] = 0;
  time_block<8>(cycles, 64,
                [&](int) { atomicAdd(sums + threadIdx.x % count, static_cast<T>(threadIdx.x)); });
}

template <typename T>
void measure_atomics(const std::string& type) {
  constexpr unsigned kAtomics = 1 << 23;
  const Buffer<T> data(kMiB);
  const auto row = [&](unsigned count, unsigned stride) {
    const double time =
        microseconds([&] { add_global<<<kAtomics / 256, 256>>>(data.data(), count, stride); });
    report("global add." + type + " on " + std::to_string(count) +
               (stride == 1 ? " neighbours" : " lines"),
           kAtomics / time / 1000, "lanes/ns");
  };
  for (const unsigned count : {1, 8, 32, 128, 1024, 1 << 20}) row(count, 1);
  for (const unsigned count : {32, 1024, 32768}) row(count, 128 / sizeof(T));
  for (const unsigned count : {1, 32, kThreads}) {
    report("shared add." + type + " on " + std::to_string(count) + " neighbours",
           cycles_of(add_shared<T>, kThreads, count) / (64 * kThreads / 32), "cycles/request/SM");
  }
}

int main() {
  measure_shared<4>();
  measure_shared<8>();
  measure_shared<16>();
  measure_one_sm<unsigned, false>("L1", 128 * 1024);
  measure_one_sm<uint4, false>("L1", 128 * 1024);
  measure_one_sm<unsigned, true>("L2", 4 * kMiB);
  measure_one_sm<uint4, true>("L2", 4 * kMiB);
  measure_streams();
  measure_atomics<unsigned>("u32");
  measure_atomics<float>("f32");
  measure_atomics<double>("f64");
}
