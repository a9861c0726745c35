// What the judge reads off real machine code.
#include "optimize/judge.hpp"

#include <gtest/gtest.h>

#include "optimize/harness.hpp"

namespace lanewise::optimize::test {
namespace {

// The sum on line 12 is contracted, unless `first` uses its product too. That on line 13 is not.
std::shared_ptr<const ptx::Module> sums(const std::string& first = "") {
  return kernel("cvt.rn.f32.u32 %f1, %x; cvt.rn.f32.u32 %f2, %t; mul.f32 %f3, %f1, %f1;" + first +
                "\nadd.f32 %f4, %f3, %f2;\nadd.f32 %f5, %f4, %f1;\nst.global.f32 [%out], %f5;");
}

TEST(Judge, SeesARewriteThatPtxasContractsDifferently) {
  const Judge judge(model::find_device("a100"), *sums(), 0);
  EXPECT_TRUE(judge.rounds_alike(judge.original()));
  EXPECT_FALSE(judge.rounds_alike(sums("st.global.f32 [%out+512], %f3;")->functions[0]));

  const auto merged = [](std::uint32_t first, std::uint32_t second) {
    return std::array{
        MeldedRow{{ptx::Instruction{.line = first}, ptx::Instruction{.line = second}}}};
  };
  EXPECT_TRUE(judge.rounds_alike(judge.original(), merged(13, 13)));
  EXPECT_FALSE(judge.rounds_alike(judge.original(), merged(13, 12)));
}

}  // namespace
}  // namespace lanewise::optimize::test
