// Self-checking CUDA programs. `program NAME` runs one case, and `program` runs every case, each in
// a process of its own.
#pragma once

#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>

bool add_case(const char* name, void (*body)());

#define CASE(name)                                             \
  static void case_##name();                                   \
  static const bool has_##name = add_case(#name, case_##name); \
  static void case_##name()

[[noreturn]] inline void fail_at(const char* file, int line, const char* what) {
  std::printf("%s:%d: failed: %s\n", file, line, what);
  std::fflush(stdout);
  std::_Exit(3);
}

#define CHECK(...) ((__VA_ARGS__) ? void() : fail_at(__FILE__, __LINE__, #__VA_ARGS__))

#define CHECK_EQ(actual, expected)                                               \
  do {                                                                           \
    const auto left = (actual);                                                  \
    const auto right = (expected);                                               \
    if (left == static_cast<decltype(left)>(right)) break;                       \
    std::printf("got %.17Lg, expected %.17Lg\n", static_cast<long double>(left), \
                static_cast<long double>(right));                                \
    fail_at(__FILE__, __LINE__, #actual " == " #expected);                       \
  } while (false)

#define OK(...) CHECK_EQ((__VA_ARGS__), cudaSuccess)

// The call gives that code, and leaves it as the last error.
#define FAILS(code, ...)                \
  do {                                  \
    CHECK_EQ((__VA_ARGS__), code);      \
    CHECK_EQ(cudaGetLastError(), code); \
  } while (false)

#define FINISH()                 \
  do {                           \
    OK(cudaGetLastError());      \
    OK(cudaDeviceSynchronize()); \
  } while (false)

// Zeroed managed memory that lasts as long as the case.
template <typename T>
T* managed(size_t count) {
  T* pointer = nullptr;
  OK(cudaMallocManaged(&pointer, count * sizeof(T)));
  OK(cudaMemset(pointer, 0, count * sizeof(T)));
  OK(cudaDeviceSynchronize());
  return pointer;
}

#ifdef __CUDACC__
__device__ inline int global_thread() { return blockIdx.x * blockDim.x + threadIdx.x; }
#endif
