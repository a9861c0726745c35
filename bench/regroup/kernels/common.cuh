// What the benchmark's programs share. Their inputs are the same on every platform.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <random>
#include <vector>

class Random {
 public:
  std::uint32_t below(std::uint32_t bound) { return engine_() % bound; }
  double unit() { return (engine_() + 0.5) / 4294967296.0; }
  double normal() {
    const double radius = std::sqrt(-2 * std::log(unit()));
    return radius * std::cos(2 * M_PI * unit());
  }

 private:
  std::mt19937 engine_{1};
};

template <class T>
T* on_device(const std::vector<T>& values) {
  T* copy = nullptr;
  cudaMalloc(&copy, values.size() * sizeof(T));
  cudaMemcpy(copy, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice);
  return copy;
}

template <class T>
T* zeros(std::size_t count) {
  return on_device(std::vector<T>(count));
}
