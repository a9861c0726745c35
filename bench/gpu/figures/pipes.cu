// The latency and throughput of an SM's pipes, and of its barriers.
//
// Latency is one warp's chain of dependent instructions. Throughput is 32 warps with four chains
// each. Two values feed each other in turn, which leaves ptxas nothing to fold.
#include "../card.cuh"

constexpr int kTurns = 4096;
constexpr int kChains = 4;
constexpr int kThreads = 1024;

#define INSTRUCTION(Name, Type, constraint, text)                           \
  struct Name {                                                             \
    Type a, b;                                                              \
    __device__ void start(unsigned seed) { a = seed, b = seed + 1; }        \
    __device__ void twice(unsigned) {                                       \
      asm volatile(text : "+" constraint(a) : constraint(b));               \
      asm volatile(text : "+" constraint(b) : constraint(a));               \
    }                                                                       \
    __device__ double result() const { return static_cast<double>(a) + b; } \
  }

INSTRUCTION(Fp32, float, "f", "fma.rn.f32 %0, %1, %1, %0;");
INSTRUCTION(Fp64, double, "d", "fma.rn.f64 %0, %1, %1, %0;");
INSTRUCTION(Fp64Add, double, "d", "add.rn.f64 %0, %1, %0;");
INSTRUCTION(Fp16, unsigned, "r", "fma.rn.f16x2 %0, %1, %1, %0;");
INSTRUCTION(Bf16, unsigned, "r", "fma.rn.bf16x2 %0, %1, %1, %0;");
INSTRUCTION(Shift, unsigned, "r", "shf.l.wrap.b32 %0, %0, %1, 7;");
INSTRUCTION(Multiply, unsigned, "r", "mad.lo.u32 %0, %1, %1, %0;");
INSTRUCTION(MultiplyHigh, unsigned, "r", "mul.hi.u32 %0, %1, %0;");
INSTRUCTION(Exponential, float, "f", "ex2.approx.ftz.f32 %0, %1;");
INSTRUCTION(Population, unsigned, "r", "popc.b32 %0, %1;");
INSTRUCTION(Convert, unsigned, "r", "cvt.rzi.s32.f32 %0, %1;");
INSTRUCTION(Shuffle, unsigned, "r", "shfl.sync.bfly.b32 %0, %1, %0, 31, -1;");

#define PRODUCT(Name, Type, constraint, text)                                                   \
  struct Name {                                                                                 \
    Type c[4];                                                                                  \
    __device__ void start(unsigned seed) {                                                      \
      for (Type& sum : c) sum = seed++;                                                         \
    }                                                                                           \
    __device__ void twice(unsigned factor) {                                                    \
      for (int i = 0; i < 2; ++i)                                                               \
        asm volatile("mma.sync.aligned." text ";"                                               \
                     : "+" constraint(c[0]), "+" constraint(c[1]), "+" constraint(c[2]),        \
                       "+" constraint(c[3])                                                     \
                     : "r"(factor), "d"(static_cast<double>(factor)));                          \
    }                                                                                           \
    __device__ double result() const { return static_cast<double>(c[0]) + c[1] + c[2] + c[3]; } \
  }
#define OPERANDS " {%0, %1, %2, %3}, {%4, %4, %4, %4}, {%4, %4}, {%0, %1, %2, %3}"

PRODUCT(MmaF16, unsigned, "r",
        "m16n8k16.row.col.f16.f16.f16.f16 {%0, %1}, {%4, %4, %4, %4}, {%4, %4}, {%0, %1}");
PRODUCT(MmaF32, float, "f", "m16n8k16.row.col.f32.f16.f16.f32" OPERANDS);
PRODUCT(MmaBf16, float, "f", "m16n8k16.row.col.f32.bf16.bf16.f32" OPERANDS);
PRODUCT(MmaTf32, float, "f", "m16n8k8.row.col.f32.tf32.tf32.f32" OPERANDS);
PRODUCT(MmaInt8, unsigned, "r", "m16n8k32.row.col.s32.s8.s8.s32" OPERANDS);
// For sm_90 ptxas converts FP8 to halves and adds the sums apart, so it would hoist a product of
// constants out of the loop. Here the factors change, and their conversions are timed too.
PRODUCT(MmaFp8, float, "f",
        "m16n8k32.row.col.f32.e4m3.e4m3.f32 {%0, %1, %2, %3}, {%0, %1, %2, %3}, {%1, %2}, {%0, %1, "
        "%2, %3}");
PRODUCT(MmaFp64, double, "d", "m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%5}, {%5}, {%0, %1}");

template <typename Chain, int kCount>
__global__ __launch_bounds__(kThreads) void run_chains(long long* cycles, double* out,
                                                       unsigned factor) {
  Chain chains[kCount];
  for (int i = 0; i < kCount; ++i) chains[i].start(factor * (threadIdx.x + i));
  time_block<64 / kCount>(cycles, kTurns, [&](int) {
    for (Chain& chain : chains) chain.twice(factor);
  });
  for (const Chain& chain : chains) out[threadIdx.x] += chain.result();
}

// `work` is what one warp's instruction does, in `unit`.
template <typename Chain>
void measure(const std::string& name, double work = 32, const char* unit = "lanes/cycle/SM") {
  const Buffer<double> out(kThreads);
  const unsigned factor = 0x2C003400;
  report(name + " latency", cycles_of(run_chains<Chain, 1>, 32, out.data(), factor) / (2 * kTurns),
         "cycles");
  const double instructions = 2.0 * kTurns * kChains * kThreads / 32;
  report(name + " throughput",
         work * instructions / cycles_of(run_chains<Chain, kChains>, kThreads, out.data(), factor),
         unit);
}

__global__ void barriers(long long* cycles) {
  time_block<32>(cycles, kTurns, [](int) { asm volatile("bar.sync 0;"); });
}

int main() {
  measure<Fp32>("fma.f32");
  measure<Fp64>("fma.f64");
  measure<Fp64Add>("add.f64");
  measure<Fp16>("fma.f16x2");
  measure<Bf16>("fma.bf16x2");
  measure<Shift>("shf.b32");
  measure<Multiply>("mad.lo.u32");
  measure<MultiplyHigh>("mul.hi.u32");
  measure<Exponential>("ex2.f32");
  measure<Population>("popc.b32");
  measure<Convert>("cvt.s32.f32");
  measure<Shuffle>("shfl.b32");
  const char* const products = "multiply-adds/cycle/SM";
  measure<MmaF16>("mma.m16n8k16 f16 into f16", 16 * 8 * 16, products);
  measure<MmaF32>("mma.m16n8k16 f16 into f32", 16 * 8 * 16, products);
  measure<MmaBf16>("mma.m16n8k16 bf16", 16 * 8 * 16, products);
  measure<MmaTf32>("mma.m16n8k8 tf32", 16 * 8 * 8, products);
  measure<MmaInt8>("mma.m16n8k32 s8", 16 * 8 * 32, products);
  measure<MmaFp8>("mma.m16n8k32 e4m3", 16 * 8 * 32, products);
  measure<MmaFp64>("mma.m8n8k4 f64", 8 * 8 * 4, products);
  for (int threads = 32; threads <= kThreads; threads *= 2)
    report("bar.sync of " + std::to_string(threads) + " threads",
           cycles_of(barriers, threads) / kTurns, "cycles");
}
