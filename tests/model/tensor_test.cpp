// The prices of matrix instructions, asynchronous copies and textures.
#include <cstring>

#include "engine/texture.hpp"
#include "priced_kernels.hpp"

namespace lanewise::model {
namespace {

using Tensor = PricedKernels;

// The peaks are those of NVIDIA's data sheet for the A100, and one block has one SM of 108.
TEST_F(Tensor, ProductsRunAtThePeakOfTheirType) {
  const struct {
    const char* kernel;
    double k;
    double tera_operations;
  } forms[] = {
      {"mma_f16", 16, 312}, {"mma_bf16", 16, 312}, {"mma_tf32", 8, 156}, {"mma_s8", 32, 624}};
  constexpr int kSteps = 1024;
  for (const auto& [kernel, k, tera_operations] : forms) {
    const double operations = 2 * 16 * 8 * k * 4 * kSteps * 16;
    const Prediction priced = price(run(kernel, 1, 16 * 32, kSteps));
    EXPECT_EQ(priced.bound, Bound::tensor) << kernel;
    EXPECT_THAT(priced.time_us, Within(0.15, operations / (tera_operations * 1e6 / 108))) << kernel;
  }
}

TEST_F(Tensor, RowsOfAMatrixInTheSameBanksTakeTurns) {
  const Prediction apart = price(run("matrix_rows", 108, 256, 9));
  const Prediction together = price(run("matrix_rows", 108, 256, 8), {.explain = true});
  EXPECT_EQ(together.bound, Bound::shared_memory);
  // Eight warps load 256 times, and each load is 4 matrices of 8 turns.
  EXPECT_THAT(together.time_us * 1410, Within(0.15, 8 * 256 * 4 * 8));
  EXPECT_THAT(together.what_if->no_bank_conflicts_us, Within(0.02, apart.time_us));
}

TEST_F(Tensor, EveryWayToLoadReachesDram) {
  constexpr unsigned kBlocks = kBufferBytes / 16 / 256;
  engine::Texture texture{.channels = 4, .is_buffer = true};
  texture.levels[0] = {
      reinterpret_cast<std::uint64_t>(in), kBufferBytes, {kBufferBytes / 16, 1, 1}};
  std::byte* object = memory.allocate(sizeof texture, engine::MemoryKind::constant);
  std::memcpy(object, &texture, sizeof texture);
  std::memcpy(out, static_cast<const void*>(&object), sizeof object);
  for (const char* kernel : {"texture_copy", "async_copy", "fragment_copy"}) {
    const Prediction priced = price(run(kernel, kBlocks, 256, 0));
    EXPECT_EQ(priced.bound, Bound::dram) << kernel;
    EXPECT_THAT(priced.dram_bytes, Within(0.05, 2 * kBufferBytes)) << kernel;
  }
}

}  // namespace
}  // namespace lanewise::model
