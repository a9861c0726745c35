// Launches the kernels of bench/engine, at that benchmark's sizes, and examples/transpose.cu, once
// each. They have no host program that a card could run.
#include <random>
#include <utility>

#include "../../examples/transpose.cu"
#include "../engine/kernels.cu"
#include "card.cuh"

template <typename T, typename Next>
std::vector<T> generate(std::size_t count, Next next) {
  std::vector<T> values(count);
  std::ranges::generate(values, next);
  return values;
}

int main() {
  constexpr int kElements = 1 << 24;
  constexpr int kMatrix = 512;
  constexpr int kPlate = 4096;
  constexpr int kRows = 1 << 18;
  constexpr int kBodies = 4096;
  std::minstd_rand random(1);
  const auto real = [&] { return static_cast<float>(random()) / std::minstd_rand::max(); };
  const Buffer<float> x(generate<float>(kElements, real));
  const Buffer<float> y(generate<float>(kElements, real));
  const Buffer<float> out(kElements);
  const Buffer<half> a(generate<half>(kMatrix * kMatrix, real));
  const Buffer<half> b(generate<half>(kMatrix * kMatrix, real));
  const Buffer<unsigned> numbers(generate<unsigned>(kRows, [&] { return 1 + random() % 100000; }));
  int entries = 0;
  const Buffer<int> starts(generate<int>(
      kRows + 1, [&] { return std::exchange(entries, entries + 8 + random() % 17); }));
  const Buffer<int> columns(generate<int>(entries, [&] { return random() % kRows; }));

  saxpy<<<kElements / 256, 256>>>(kElements, 2.5F, x.data(), y.data(), out.data());
  matrix_product<<<dim3(kMatrix / 16, kMatrix / 16), dim3(16, 16)>>>(kMatrix, x.data(), y.data(),
                                                                     out.data());
  collatz<<<kRows / 256, 256>>>(kRows, numbers.data(), out.data());
  stencil<<<dim3(kPlate / 32, kPlate / 8), dim3(32, 8)>>>(kPlate, x.data(), out.data());
  sparse_gather<<<kRows / 256, 256>>>(kRows, starts.data(), columns.data(), x.data(), y.data(),
                                      out.data());
  n_body<<<kBodies / 256, 256>>>(kBodies, reinterpret_cast<float4*>(x.data()),
                                 reinterpret_cast<float4*>(out.data()));
  reduction<<<kElements / 256, 256>>>(kElements, x.data(), out.data());
  const dim3 tiles(kMatrix / 32, kMatrix / 32);
  tensor_product<<<tiles, dim3(64, 2)>>>(kMatrix, a.data(), b.data(), out.data());
  mma_product<<<tiles, 128>>>(kMatrix, a.data(), b.data(), out.data());
  transpose<<<dim3(32, 32), dim3(32, ROWS)>>>(x.data(), out.data(), 1000);
  finish();
}
