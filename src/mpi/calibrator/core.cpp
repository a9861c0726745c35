// Instruction costs. Empty `asm` statements pin each value in a register, so that the compiler
// leaves one instruction for each operation.
#include <array>
#include <cmath>
#include <complex>
#include <cstdint>
#include <cstdlib>
#include <map>
#include <random>

#include "mpi/calibrator/measure.hpp"

namespace lanewise::mpi::calibrator {
namespace {

constexpr int kTrips = 2048;
constexpr std::size_t kWays = 8;
constexpr std::size_t kBranches = 1 << 18;  // more than a predictor can learn

#if defined(__x86_64__)
#define LANEWISE_REAL_REGISTER "+x"
#else
#define LANEWISE_REAL_REGISTER "+w"
#endif

[[gnu::always_inline]] inline void pin(double& value) {
  asm volatile("" : LANEWISE_REAL_REGISTER(value));
}
[[gnu::always_inline]] inline void pin(std::uint64_t& value) { asm volatile("" : "+r"(value)); }

struct Kernel {
  std::string name;
  double operations;
  std::function<void()> run;
};

// Separate variables, unlike the elements of an array, stay in registers.
void repeat(auto step, auto operand, auto... values) {
  pin(operand);
  for (int trip = 0; trip < kTrips; ++trip) {
#pragma GCC unroll 8
    for (std::size_t turn = 0; turn < kWays / sizeof...(values); ++turn) {
      std::size_t way = 0;
      ((step(values, operand, way++), pin(values)), ...);
    }
  }
}

// `step(value, operand, way)` runs on one value, or on kWays independent ones.
template <class T, bool kIndependent>
Kernel repeated(std::string name, auto step) {
  return {std::move(name), kTrips * kWays, [step] {
            const T x = 3;
            if constexpr (kIndependent) {
              repeat(step, T(1), x, x, x, x, x, x, x, x);
            } else {
              repeat(step, T(1), x);
            }
          }};
}

Kernel chain(std::string name, auto step) { return repeated<double, false>(std::move(name), step); }
Kernel parallel(std::string name, auto step) {
  return repeated<double, true>(std::move(name), step);
}

Kernel library(const std::string& name, auto call) {
  return {"library." + name, kTrips, [call] {
            for (int trip = 0; trip < kTrips; ++trip) {
              double argument = 0.05 + trip * (0.9 / kTrips);
              pin(argument);
              double result = call(argument);
              pin(result);
            }
          }};
}

Kernel branches(std::string name, double odds) {
  std::vector<char> taken(kBranches);
  std::minstd_rand generator(std::random_device{}());
  for (char& one : taken) one = static_cast<char>(std::bernoulli_distribution(odds)(generator));
  return {std::move(name), kBranches, [taken] {
            std::uint64_t count = 0;
            for (const char one : taken) {
              if (one != 0) pin(++count);
            }
          }};
}

std::array<volatile double, kWays> cells;

// Loads, arithmetic on both kinds of register, and stores, in the proportions of a numerical loop.
void mixed_work() {
  std::uint64_t even = 0;
  std::uint64_t odd = 0;
  double factor = 1;
  pin(factor);
  for (int trip = 0; trip < kTrips; ++trip) {
#pragma GCC unroll 8
    for (std::size_t way = 0; way < kWays; ++way) {
      static std::array<volatile double, kWays> results;
      double value = cells[way];
      pin(value);
      pin(value *= factor);
      pin(value += factor);
      if (way % 2 == 0) pin(++even);
      if (way % 2 != 0) pin(++odd);
      if (way % 2 == 0) results[way] = value;
    }
  }
}
constexpr double kMixedInstructions = kTrips * (kWays * 4.5 + 2);

std::vector<Kernel> instruction_kernels() {
  return {
      repeated<std::uint64_t, false>("cycle", [](auto& x, auto y, auto) { x += y; }),
      {"instruction", kMixedInstructions, mixed_work},
      parallel("load", [](double& x, double, auto way) { x = cells[way]; }),
      parallel("store", [](double& x, double, auto way) { cells[way] = x; }),
      parallel("divide", [](double& x, double y, auto) { x /= y; }),
      parallel("square_root", [](double& x, double, auto) { x = std::sqrt(x); }),
      chain("add_chain", [](double& x, double y, auto) { x += y; }),
      chain("multiply_chain", [](double& x, double y, auto) { x *= y; }),
      chain("divide_chain", [](double& x, double y, auto) { x /= y; }),
      chain("forward_chain",
            [](double& x, double, auto) {
              cells[0] = x;
              x = cells[0];
            }),
      branches("steady_branch", 1),
      branches("random_branch", 0.5),
  };
}

#define LANEWISE_UNARY(name) library(#name, [](double x) { return ::name(x); })
#define LANEWISE_SINGLE(name) library(#name, [](double x) { return ::name(static_cast<float>(x)); })

std::vector<Kernel> library_kernels() {
  // Through a pointer, where the compiler would otherwise do without the call.
  const auto called = [](const char* name, double (*function)(double)) {
    return library(name, [function](double x) {
      double (*volatile target)(double) = function;
      return target(x);
    });
  };
  return {
      LANEWISE_UNARY(exp),
      LANEWISE_UNARY(exp2),
      LANEWISE_UNARY(log),
      LANEWISE_UNARY(log2),
      LANEWISE_UNARY(log10),
      LANEWISE_UNARY(sin),
      LANEWISE_UNARY(cos),
      LANEWISE_UNARY(tan),
      LANEWISE_UNARY(asin),
      LANEWISE_UNARY(acos),
      LANEWISE_UNARY(atan),
      LANEWISE_UNARY(tanh),
      LANEWISE_UNARY(erf),
      LANEWISE_UNARY(cbrt),
      LANEWISE_SINGLE(expf),
      LANEWISE_SINGLE(logf),
      LANEWISE_SINGLE(sinf),
      LANEWISE_SINGLE(cosf),
      called("floor", ::floor),
      called("ceil", ::ceil),
      called("trunc", ::trunc),
      called("round", ::round),
      library("pow", [](double x) { return ::pow(x, x); }),
      library("atan2", [](double x) { return ::atan2(x, 1 - x); }),
      library("fmod", [](double x) { return ::fmod(10, x); }),
      library("sincos", [](double x) { return ::sin(x) + ::cos(x); }),
      library("cabs", [](double x) { return std::abs(std::complex(x, 1 - x)); }),
      library("__divdc3",
              [](double x) { return (std::complex(x, 1.0) / std::complex(1.0, x)).real(); }),
      library("__powidf2", [](double x) { return __builtin_powi(x, static_cast<int>(x * 16)); }),
      library("rand", [](double) { return ::random(); }),
      library("drand48", [](double) { return ::drand48(); }),
      library("malloc",
              [](double) {
                void* volatile memory = std::malloc(4096);
                std::free(memory);
                return 0;
              }),
  };
}

}  // namespace

void measure_core(const Effort& effort, bool everything) {
  std::vector<Kernel> kernels{{"mixed", kMixedInstructions, mixed_work}};
  if (everything) {
    std::ranges::move(instruction_kernels(), std::back_inserter(kernels));
    std::ranges::move(library_kernels(), std::back_inserter(kernels));
  }
  std::map<std::string, std::vector<double>> samples;
  for (int round = 0; round < effort.rounds * (everything ? 1 : 16); ++round) {
    for (const Kernel& kernel : kernels)
      samples[kernel.name].push_back(sample(effort, kernel.run) / kernel.operations);
  }
  for (const auto& [name, values] : samples) print(name, 0, median(values));
}

}  // namespace lanewise::mpi::calibrator
