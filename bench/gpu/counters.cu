// Seeded access patterns and divergent control flow, one warp to a launch, for comparing Lanewise's
// counters with those of Nsight Compute. docs/accuracy.md has the commands.
//
//   counters [FIRST [COUNT]]    launches those cases, by default all, and lists them as CSV
//
// A case depends on its number alone. The accesses are inline PTX, so ptxas keeps each as it is.
#include <random>

#include "card.cuh"

constexpr unsigned kLanes = 32;
constexpr unsigned kElements = 1024;  // of up to 16 bytes
constexpr unsigned kLocalBytes = 512;

struct Pattern {
  unsigned active;
  unsigned zero;  // hides from the compiler that two addresses are equal
  unsigned elements[kLanes];
};

#define PROBE(name) __global__ void name(const __grid_constant__ Pattern pattern, char* memory)

__device__ bool is_active(const Pattern& pattern) { return pattern.active >> threadIdx.x & 1; }

__device__ std::size_t shared_address(unsigned offset) {
  __shared__ __align__(128) char tile[16 * kElements];
  return __cvta_generic_to_shared(tile) + offset;
}

// Keeps a value alive without a request: `zero` is never 1.
__device__ void keep(unsigned value, const Pattern& pattern, char* memory) {
  if (pattern.zero == 1) *reinterpret_cast<unsigned*>(memory) = value;
}

#define ACCESS(text, address)                                                           \
  asm volatile(                                                                         \
      "{ .reg .b32 a, b, c, d; .reg .b64 w; .reg .b128 q; mov.b32 a, %0; mov.b32 b, a;" \
      "mov.b32 c, a; mov.b32 d, a; mov.b64 w, {a, b}; mov.b128 q, {w, w};" text         \
      "; xor.b32 a, a, b; xor.b32 c, c, d; add.u32 %0, a, c; }"                         \
      : "+r"(value)                                                                     \
      : "l"(address)                                                                    \
      : "memory")
#define LOAD(space, address)                                            \
  if (kBytes == 1) ACCESS("ld." space ".u8 a, [%1]", address);          \
  if (kBytes == 2) ACCESS("ld." space ".u16 a, [%1]", address);         \
  if (kBytes == 4) ACCESS("ld." space ".u32 a, [%1]", address);         \
  if (kBytes == 8) ACCESS("ld." space ".v2.u32 {a, b}, [%1]", address); \
  if (kBytes == 16) ACCESS("ld." space ".v4.u32 {a, b, c, d}, [%1]", address)
#define STORE(space, address)                                           \
  if (kBytes == 1) ACCESS("st." space ".u8 [%1], a", address);          \
  if (kBytes == 2) ACCESS("st." space ".u16 [%1], a", address);         \
  if (kBytes == 4) ACCESS("st." space ".u32 [%1], a", address);         \
  if (kBytes == 8) ACCESS("st." space ".v2.u32 [%1], {a, b}", address); \
  if (kBytes == 16) ACCESS("st." space ".v4.u32 [%1], {a, b, c, d}", address)
#define EXCHANGE(space, address)                                                             \
  if (kBytes == 4) ACCESS("atom." space ".exch.b32 a, [%1], a", address);                    \
  if (kBytes == 8) ACCESS("atom." space ".exch.b64 w, [%1], w; mov.b64 {a, b}, w", address); \
  if (kBytes == 16)                                                                          \
  ACCESS("atom." space ".exch.b128 q, [%1], q; mov.b128 {w, _}, q; mov.b64 {a, b}, w", address)

// Each kind of access has counters of its own, so one launch tries them all.
template <unsigned kBytes>
PROBE(plain) {
  __align__(16) char frame[kLocalBytes];
  if (!is_active(pattern)) return;
  const unsigned offset = pattern.elements[threadIdx.x] * kBytes;
  const std::size_t local = __cvta_generic_to_local(frame) + offset % kLocalBytes;
  unsigned value = offset;
  LOAD("shared", shared_address(offset));
  STORE("shared", shared_address(offset + pattern.zero));
  EXCHANGE("shared", shared_address(offset));
  STORE("local", local);
  LOAD("local", local + pattern.zero);
  LOAD("global", memory + offset + (value & pattern.zero));
  STORE("global", memory + offset + pattern.zero);
  EXCHANGE("global", memory + offset);
  keep(value, pattern, memory);
}

// Atomics whose result is not used. The amount differs by lane, so ptxas cannot sum it beforehand.
template <unsigned kBytes>
PROBE(reduce) {
  if (!is_active(pattern)) return;
  const unsigned offset = pattern.elements[threadIdx.x] * kBytes;
  unsigned value = threadIdx.x;
  if (kBytes == 4) ACCESS("red.shared.add.u32 [%1], a", shared_address(offset));
  if (kBytes == 4) ACCESS("red.global.add.f32 [%1], a", memory + offset);
  if (kBytes == 8) ACCESS("red.global.add.u64 [%1], w", memory + offset);
}

// A histogram's `atomicAdd(bin, 1)`, for which there is a machine instruction.
PROBE(increment) {
  if (!is_active(pattern)) return;
  unsigned value = 0;
  ACCESS("red.shared.add.u32 [%1], 1", shared_address(pattern.elements[threadIdx.x] * 4));
}

template <unsigned kTiles>
PROBE(matrix) {
  const std::size_t row = shared_address(pattern.elements[threadIdx.x] * 16);
  unsigned value = 0;
#define MATRIX(tiles, registers)                                                     \
  ACCESS("ldmatrix.sync.aligned.m8n8" tiles ".shared.b16 " registers ", [%1]", row); \
  ACCESS("stmatrix.sync.aligned.m8n8" tiles ".shared.b16 [%1], " registers, row)
  if (kTiles == 1) {
    MATRIX(".x1", "{a}");
  }
  if (kTiles == 2) {
    MATRIX(".x2.trans", "{a, b}");
  }
  if (kTiles == 4) {
    MATRIX(".x4", "{a, b, c, d}");
  }
  keep(value, pattern, memory);
}

// cp.async, with the pattern on one side and consecutive elements on the other.
template <unsigned kBytes, bool kScatters>
PROBE(copy) {
  if (!is_active(pattern)) return;
  const unsigned own = pattern.elements[threadIdx.x] * kBytes;
  const unsigned dense = threadIdx.x * kBytes;
  asm volatile("cp.async.ca.shared.global [%0], [%1], %2; cp.async.wait_all;"
               :
               : "l"(shared_address(kScatters ? own : dense)),
                 "l"(memory + (kScatters ? dense : own)), "n"(kBytes)
               : "memory");
}

// Control flow. Each mark is a store, so the requests tell where the lanes ran together.
template <int kPlace>
__device__ void mark(char* memory) {
  asm volatile("st.volatile.global.u32 [%0 + %1], %2;"
               :
               : "l"(memory + 4 * threadIdx.x), "n"(128 * kPlace), "r"(kPlace));
}

PROBE(nested) {
  const unsigned bits = pattern.elements[threadIdx.x];
  if (bits & 1) {
    mark<0>(memory);
    if (bits & 2) mark<1>(memory);
    mark<2>(memory);
  } else if (bits & 4) {
    mark<3>(memory);
  }
  mark<4>(memory);
}

PROBE(loops) {
  const unsigned bits = pattern.elements[threadIdx.x];
#pragma unroll 1
  for (unsigned i = 0; i < bits % 5; ++i) {
#pragma unroll 1
    for (unsigned j = 0; j < (bits >> i) % 7; ++j) mark<0>(memory);
    mark<1>(memory);
  }
  mark<2>(memory);
}

PROBE(unrolled) {
  for (unsigned i = 0; i < pattern.elements[threadIdx.x] % 23; ++i) mark<0>(memory);
  mark<1>(memory);
}

PROBE(breaks) {
#pragma unroll 1
  for (unsigned bits = pattern.elements[threadIdx.x]; bits != 0; bits /= 2) {
    if (bits % 4 == 1) continue;
    mark<0>(memory);
    if (bits % 7 == 3) {
      mark<1>(memory);
      break;
    }
    mark<2>(memory);
  }
  mark<3>(memory);
}

PROBE(returns) {
#pragma unroll 1
  for (unsigned bits = pattern.elements[threadIdx.x]; bits != 0; bits /= 2) {
    if (bits & 1) {
      mark<0>(memory);
      if (bits % 5 == 0) return;
      mark<1>(memory);
    }
    mark<2>(memory);
  }
  mark<3>(memory);
}

PROBE(cases) {
  switch (pattern.elements[threadIdx.x] % 6) {
    case 0: mark<0>(memory); [[fallthrough]];
    case 1: mark<1>(memory); break;
    case 2: mark<2>(memory); [[fallthrough]];
    case 3: mark<3>(memory); [[fallthrough]];
    case 4: mark<4>(memory);
  }
  mark<5>(memory);
}

__device__ __noinline__ void callee(unsigned bits, char* memory) {
  if (bits & 2) mark<0>(memory);
  mark<1>(memory);
}

PROBE(calls) {
  const unsigned bits = pattern.elements[threadIdx.x];
  if (bits & 1) {
    callee(bits, memory);
    mark<2>(memory);
  }
  callee(bits / 4, memory);
}

struct Probe {
  const char* name;
  unsigned bytes;
  void (*kernel)(Pattern, char*);
  bool is_masked = true;
};

// The wide accesses stand three times, since their rules have the most cases.
const Probe kProbes[] = {
    {"plain", 1, plain<1>},
    {"plain", 2, plain<2>},
    {"plain", 4, plain<4>},
    {"plain", 8, plain<8>},
    {"plain", 8, plain<8>},
    {"plain", 8, plain<8>},
    {"plain", 16, plain<16>},
    {"plain", 16, plain<16>},
    {"plain", 16, plain<16>},
    {"reduce", 4, reduce<4>},
    {"reduce", 8, reduce<8>},
    {"increment", 4, increment},
    {"matrix_x1", 16, matrix<1>, false},
    {"matrix_x2", 16, matrix<2>, false},
    {"matrix_x4", 16, matrix<4>, false},
    {"copy_gather", 4, copy<4, false>},
    {"copy_gather", 16, copy<16, false>},
    {"copy_scatter", 4, copy<4, true>},
    {"copy_scatter", 8, copy<8, true>},
    {"copy_scatter", 16, copy<16, true>},
};
const Probe kFlowProbes[] = {
    {"nested", 4, nested, false}, {"loops", 4, loops, false},     {"unrolled", 4, unrolled, false},
    {"breaks", 4, breaks, false}, {"returns", 4, returns, false}, {"cases", 4, cases, false},
    {"calls", 4, calls, false},
};
constexpr unsigned kFlowCases = 8 * std::size(kFlowProbes);
constexpr unsigned kCases = kFlowCases + 40 * std::size(kProbes);

unsigned draw_mask(std::mt19937& random) {
  const unsigned bits = random();
  const unsigned more = random();
  switch (random() % 10) {
    case 0: return bits | 1U << more % 32;
    case 1: return (bits & more & random()) | 1U << more % 32;
    case 2: return ~0U >> bits % 32;
    case 3: return 0xFFU << bits % 4 * 8 | 0xFFU << more % 4 * 8;
    case 4: return (1 + bits % 15) * 0x11111111;
    default: return ~0U;
  }
}

Pattern draw_pattern(unsigned number, bool is_masked) {
  std::mt19937 random(number);
  Pattern pattern{.active = is_masked ? draw_mask(random) : ~0U};
  const unsigned start = random() % 2 == 0 ? 0 : random() % 64;
  const unsigned stride = random() % 2 == 0 ? 1U << random() % 6 : random() % 34;
  const unsigned width = 2U << random() % 4;
  const unsigned range = 2U << random() % 10;
  const unsigned kind = random() % 6;
  for (unsigned lane = 0; lane < kLanes; ++lane) {
    const unsigned drawn = random() % range;
    const unsigned elements[] = {
        lane,  lane * stride, lane % width * stride, lane % width * stride + lane / width,
        drawn, drawn};
    pattern.elements[lane] = (start + elements[kind]) % kElements;
  }
  if (kind == 0 && random() % 2 == 0) {
    for (unsigned lane = 1; lane < kLanes; ++lane)
      std::swap(pattern.elements[lane], pattern.elements[random() % (lane + 1)]);
  }
  // Lanes whose numbers differ only in the bits of `shared` get one address, by halves of the warp.
  constexpr unsigned kShared[] = {0, 0, 0, 0, 0, 0, 1, 1, 2, 2, 3, 4, 8, 16, 7, 31};
  const unsigned lower = kShared[random() % std::size(kShared)];
  const unsigned upper = random() % 4 == 0 ? kShared[random() % std::size(kShared)] : lower;
  for (unsigned lane = 0; lane < kLanes; ++lane)
    pattern.elements[lane] = pattern.elements[lane & ~(lane < kLanes / 2 ? lower : upper)];
  return pattern;
}

int main(int argc, char** argv) {
  const unsigned first = argc > 1 ? std::stoul(argv[1]) : 0;
  const unsigned count = argc > 2 ? std::stoul(argv[2]) : argc > 1 ? 1 : kCases;
  const Buffer<char> memory(16 * kElements);
  std::puts("case,probe,bytes,active,elements");
  for (unsigned number = first; number < first + count; ++number) {
    const Probe& probe = number < kFlowCases ? kFlowProbes[number % std::size(kFlowProbes)]
                                             : kProbes[number % std::size(kProbes)];
    const Pattern pattern = draw_pattern(number, probe.is_masked);
    probe.kernel<<<1, kLanes>>>(pattern, memory.data());
    finish();
    std::printf("%u,%s,%u,%08x,", number, probe.name, probe.bytes, pattern.active);
    for (unsigned lane = 0; lane < kLanes; ++lane)
      std::printf("%u%c", pattern.elements[lane], lane + 1 < kLanes ? ' ' : '\n');
  }
}
