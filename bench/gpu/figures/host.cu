// What the card says of itself, its clock, and the cost of launches, copies and mapped memory.
#include <chrono>

#include "../card.cuh"

constexpr std::size_t kMiB = 1 << 20;

__global__ void empty() {}

__global__ void wait_cycles(long long cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) {
  }
}

__global__ void move(const uint4* from, uint4* to) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  to[i] = from[i];
}

void describe() {
  cudaDeviceProp card;
  check(cudaGetDeviceProperties(&card, 0));
  report("SMs", card.multiProcessorCount, "");
  report("memory size", card.totalGlobalMem / kMiB, "MiB");
  report("memory clock", attribute(cudaDevAttrMemoryClockRate) / 1000.0, "MHz");
  report("memory bus", card.memoryBusWidth, "bits");
  report("L2 size", card.l2CacheSize / 1024, "KiB");
  report("boost clock", attribute(cudaDevAttrClockRate) / 1000.0, "MHz");
  constexpr long long kCycles = 40'000'000;
  report("measured clock", kCycles / microseconds([] { wait_cycles<<<1, 1>>>(kCycles); }), "MHz");
}

template <typename Work>
double host_microseconds(Work work) {
  constexpr int kTimes = 20;
  return median_of([&] {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < kTimes; ++i) {
      work();
      finish();
    }
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
               .count() /
           kTimes;
  });
}

void measure_launches() {
  constexpr int kLaunches = 500;
  const auto launch_all = [] {
    for (int i = 0; i < kLaunches; ++i) empty<<<1, 32, 0, cudaStreamPerThread>>>();
  };
  report("events around nothing", microseconds([] {}), "us");
  report("events around an empty launch",
         microseconds([] { empty<<<1, 32, 0, cudaStreamPerThread>>>(); }), "us");
  report("empty launch and synchronize", host_microseconds([] { empty<<<1, 32>>>(); }), "us");
  report("empty launches in a stream", microseconds(launch_all) / kLaunches, "us");
  // Behind a long kernel the host is ahead, so this is the card's own rate.
  const auto hold = [] { wait_cycles<<<1, 1, 0, cudaStreamPerThread>>>(10'000'000); };
  const double held = microseconds([&] { hold(), launch_all(); });
  report("empty launches already queued", (held - microseconds(hold)) / kLaunches, "us");

  cudaGraph_t graph;
  cudaGraphExec_t executable;
  check(cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal));
  launch_all();
  check(cudaStreamEndCapture(cudaStreamPerThread, &graph));
  check(cudaGraphInstantiate(&executable, graph));
  report("empty launches in a graph",
         microseconds([&] { check(cudaGraphLaunch(executable, cudaStreamPerThread)); }) / kLaunches,
         "us");

  constexpr int kBlocks = 1 << 20;
  for (const int threads : {32, 128, 256, 512, 1024}) {
    report("empty blocks of " + std::to_string(threads) + " threads",
           1000 * microseconds([&] { empty<<<kBlocks, threads>>>(); }) / kBlocks, "ns/block");
  }
  // Blocks that hold an SM to themselves: what each takes beyond its wait is the gap between two.
  constexpr int kWaves = 200;
  constexpr int kWait = 10'000;
  const int shared = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  check(cudaFuncSetAttribute(wait_cycles, cudaFuncAttributeMaxDynamicSharedMemorySize, shared));
  for (const int threads : {32, 256, 1024}) {
    const int blocks = kWaves * attribute(cudaDevAttrMultiProcessorCount);
    report("block of " + std::to_string(threads) + " threads that waits 10000 cycles",
           microseconds([&] { wait_cycles<<<blocks, threads, shared>>>(kWait); }) / kWaves, "us");
  }
}

void measure_copies() {
  constexpr std::size_t kBytes = 64 * kMiB;
  const Buffer<uint4> device(kBytes / sizeof(uint4));
  std::vector<char> pageable(kBytes, 1);
  uint4* pinned = nullptr;
  check(cudaHostAlloc(&pinned, kBytes, cudaHostAllocMapped));
  const auto copy = [](const std::string& name, void* to, const void* from) {
    const auto time = [&](std::size_t bytes) {
      return host_microseconds([&] { check(cudaMemcpy(to, from, bytes, cudaMemcpyDefault)); });
    };
    report("copy of 4 bytes " + name, time(4), "us");
    report("copy of 1 MiB " + name, kMiB / time(kMiB) / 1000, "GB/s");
    report("copy of 64 MiB " + name, kBytes / time(kBytes) / 1000, "GB/s");
  };
  copy("from pinned memory", device.data(), pinned);
  copy("to pinned memory", pinned, device.data());
  copy("from pageable memory", device.data(), pageable.data());
  copy("to pageable memory", pageable.data(), device.data());
  const auto mapped = [](const char* name, const uint4* from, uint4* to) {
    report(name, kBytes / microseconds([&] {
                   move<<<kBytes / sizeof(uint4) / 256, 256>>>(from, to);
                 }) / 1000,
           "GB/s");
  };
  mapped("kernel reads mapped memory", pinned, device.data());
  mapped("kernel writes mapped memory", device.data(), pinned);
  check(cudaFreeHost(pinned));
}

int main() {
  describe();
  measure_launches();
  measure_copies();
}
