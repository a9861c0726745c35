// Arithmetic through NVIDIA's own headers and libdevice, against the host's.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cmath>
#include <cstdint>

#include "../harness/check.cuh"

namespace {
constexpr int kCount = 256;

// Each function, its argument in terms of x in (0, 1), and the error allowed, in ulps.
#define FUNCTIONS(ROW)         \
  ROW(sin, (x - 0.5) * 1e7, 2) \
  ROW(cos, x * 50, 2)          \
  ROW(tan, x * 3, 4)           \
  ROW(asin, x, 2)              \
  ROW(atan, x * 40 - 20, 2)    \
  ROW(exp, x * 160 - 80, 2)    \
  ROW(expm1, x - 0.5, 1)       \
  ROW(log, x * 1e5, 1)         \
  ROW(log1p, x, 1)             \
  ROW(sqrt, x * 7, 0)          \
  ROW(cbrt, x * 90 - 45, 1)    \
  ROW(tanh, x * 8 - 4, 2)      \
  ROW(erf, x * 4 - 2, 2)       \
  ROW(tgamma, x * 20, 10)      \
  ROW(rint, x * 99 - 50, 0)

#define COUNT_ROW(name, argument, ulps) +1
constexpr int kFunctions = 0 FUNCTIONS(COUNT_ROW);

template <typename Real>
__global__ void evaluate(Real* values, Real* pairs) {
  Real* value = values + threadIdx.x;
#define APPLY_ROW(name, argument, ulps) \
  *value = name(*value);                \
  value += kCount;
  FUNCTIONS(APPLY_ROW)
  const Real x = threadIdx.x + Real(0.5);
  pairs[3 * threadIdx.x] = pow(x, Real(2.75));
  pairs[3 * threadIdx.x + 1] = fmod(x * 1024, Real(3.25));
  pairs[3 * threadIdx.x + 2] = 1 / x;
}

template <typename Real>
void check_close(const char* name, Real actual, long double exact, int ulps) {
  const Real rounded = static_cast<Real>(exact);
  const Real ulp = std::nextafter(std::fabs(rounded), Real(INFINITY)) - std::fabs(rounded);
  if (std::fabs(actual - rounded) <= ulps * ulp) return;
  std::printf("%s gives %a, not %La\n", name, static_cast<double>(actual), exact);
  CHECK(!"within its bound");
}

template <typename Real>
void check_library() {
  Real* values = managed<Real>(kFunctions * kCount);
  Real* pairs = managed<Real>(3 * kCount);
  for (int i = 0; i < kCount; ++i) {
    const double x = (i + 0.37) / kCount;
    Real* value = values + i;
#define FILL_ROW(name, argument, ulps) \
  *value = argument;                   \
  value += kCount;
    FUNCTIONS(FILL_ROW)
  }
  evaluate<<<1, kCount>>>(values, pairs);
  FINISH();
  for (int i = 0; i < kCount; ++i) {
    const double x = (i + 0.37) / kCount;
    const Real* value = values + i;
#define CHECK_ROW(name, argument, ulps)                                   \
  check_close(#name, *value, name##l(static_cast<Real>(argument)), ulps); \
  value += kCount;
    FUNCTIONS(CHECK_ROW)
    check_close("pow", pairs[3 * i], powl(i + 0.5L, 2.75L), 4);
    check_close("fmod", pairs[3 * i + 1], fmodl((i + 0.5L) * 1024, 3.25L), 0);
    CHECK_EQ(pairs[3 * i + 2], 1 / (i + Real(0.5)));
  }
}

template <typename Narrow, typename Pair>
__global__ void narrow_arithmetic(const float* inputs, float4* results, Narrow* total) {
  const Narrow a = inputs[threadIdx.x], b = inputs[threadIdx.x + 1];
  const Pair products = __hmul2(Pair(a, b), Pair(b, b));
  results[threadIdx.x] = {__hadd(a, b), products.x, products.y, __hmax(a, b)};
  atomicAdd(total, Narrow(0.5f));
}

// The host's conversions are software in NVIDIA's headers. Float holds these sums and products
// exactly, so each is rounded once.
template <typename Narrow, typename Pair>
void check_narrow() {
  float* inputs = managed<float>(129);
  float4* results = managed<float4>(128);
  Narrow* total = managed<Narrow>(2);
  for (int i = 0; i <= 128; ++i) inputs[i] = (i * 37 % 101 - 50.5f) / 7.3f;
  narrow_arithmetic<Narrow, Pair><<<1, 128>>>(inputs, results, total + 1);
  FINISH();
  const auto narrow = [](float value) { return static_cast<float>(Narrow(value)); };
  for (int i = 0; i < 128; ++i) {
    const float a = narrow(inputs[i]), b = narrow(inputs[i + 1]);
    CHECK_EQ(results[i].x, narrow(a + b));
    CHECK_EQ(results[i].y, narrow(a * b));
    CHECK_EQ(results[i].z, narrow(b * b));
    CHECK_EQ(results[i].w, std::fmax(a, b));
  }
  CHECK(static_cast<float>(total[0]) == 0 && static_cast<float>(total[1]) == 64);
}

__host__ __device__ uint64_t scramble(uint64_t x) {
  const unsigned __int128 wide = static_cast<unsigned __int128>(x) * 0x9e3779b97f4a7c15 + x;
  const auto divisor = static_cast<int64_t>(x >> 40 | 1);
  const auto byte = static_cast<int8_t>(x >> 8);
  return static_cast<uint64_t>(wide >> 64) ^
         static_cast<uint64_t>(wide % (x | 1) + wide / 1000003) ^
         static_cast<uint64_t>(static_cast<int64_t>(x) / divisor) ^ (x << 13 | x >> 51) ^
         static_cast<uint64_t>(byte * static_cast<int16_t>(x) % 7);
}

__global__ void scramble_all(uint64_t* values, int* bits) {
  const uint64_t x = values[threadIdx.x];
  values[threadIdx.x] = scramble(x);
  bits[threadIdx.x] = 10000 * __popcll(x) + 100 * __clzll(x) + __ffsll(x);
}
}  // namespace

CASE(single_precision_library) { check_library<float>(); }
CASE(double_precision_library) { check_library<double>(); }
CASE(half_precision) { check_narrow<__half, __half2>(); }
CASE(bfloat16) { check_narrow<__nv_bfloat16, __nv_bfloat162>(); }

CASE(wide_and_narrow_integers) {
  const auto input = [](int i) { return (i + 1) * 0xd1342543de82ef95 >> i % 5 << i % 3; };
  uint64_t* values = managed<uint64_t>(kCount);
  int* bits = managed<int>(kCount);
  for (int i = 0; i < kCount; ++i) values[i] = input(i);
  scramble_all<<<1, kCount>>>(values, bits);
  FINISH();
  for (int i = 0; i < kCount; ++i) {
    const uint64_t x = input(i);
    CHECK_EQ(values[i], scramble(x));
    CHECK_EQ(bits[i],
             10000 * __builtin_popcountll(x) + 100 * __builtin_clzll(x) + __builtin_ffsll(x));
  }
}
