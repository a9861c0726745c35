// What the judge reads off real machine code.
#include "optimize/judge.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "optimize/harness.hpp"
#include "transform/rounding.hpp"

namespace lanewise::optimize::test {
namespace {

const std::string kFloatInputs = "cvt.rn.f32.u32 %f1, %x; cvt.rn.f32.u32 %f2, %t;";

// The sum on line 12 is contracted, unless `first` uses its quotient too.
std::shared_ptr<const ptx::Module> sum_of_quotient(const std::string& first = "") {
  return kernel(kFloatInputs + "div.full.f32 %f3, %f1, %f2;" + first +
                "\nadd.f32 %f4, %f3, %f2;\nst.global.f32 [%out], %f4;");
}

TEST(Judge, SeesARewriteThatPtxasContractsDifferently) {
  const Judge judge(model::find_device("a100"), *sum_of_quotient(), 0);
  EXPECT_TRUE(judge.rounds_alike(judge.original()));
  EXPECT_FALSE(judge.rounds_alike(sum_of_quotient("st.global.f32 [%out+512], %f3;")->functions[0]));
}

TEST(Judge, SeesAContractionThatTheRuleDoesNot) {
  const auto change = [](const std::string& copy) {
    const Judge judge(model::find_device("a100"),
                      *kernel(".local .f32 slot;" + kFloatInputs + "mul.f32 %f3, %f1, %f1;" + copy +
                              "\nadd.f32 %f5, %f4, %f2;\nst.global.f32 [%out], %f5;"),
                      0);
    return judge.find_change_of_rounding(transform::with_explicit_rounding(judge.module(), 0));
  };
  EXPECT_EQ(change("mov.f32 %f4, %f3;"), "");
  EXPECT_THAT(change("st.local.f32 [slot], %f3; ld.local.f32 %f4, [slot];"),
              testing::HasSubstr("the sum at k.ptx:12"));
}

}  // namespace
}  // namespace lanewise::optimize::test
