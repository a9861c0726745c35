#include "ptx/costs.hpp"

#include <gtest/gtest.h>

#include "ptx/parser.hpp"

namespace lanewise::ptx {
namespace {

double slots_of(const std::string& instruction, const Costs& costs = {}) {
  const Module module = parse(
      ".version 8.0\n.target sm_80\n.address_size 64\n"
      ".entry k(.param .u32 n) { .reg .b32 %r; .reg .b64 %d; " +
          instruction + "; }",
      "k.ptx");
  return costs.of(module.functions[0].blocks[0].instructions[0]);
}

TEST(Costs, WhatBecomesAnOperandIsFree) {
  EXPECT_EQ(slots_of("mov.u32 %r, 1"), 0);
  EXPECT_EQ(slots_of("ld.param.u32 %r, [n]"), 0);
  EXPECT_EQ(slots_of("neg.f32 %r, %r"), 0);
  EXPECT_GT(slots_of("neg.s32 %r, %r"), 0);
}

TEST(Costs, WhatPtxasExpandsCostsMore) {
  EXPECT_GT(slots_of("div.u32 %r, %r, %r"), slots_of("div.u32 %r, %r, 3"));
  EXPECT_GT(slots_of("sqrt.rn.f32 %r, %r"), slots_of("sqrt.approx.f32 %r, %r"));
  EXPECT_EQ(slots_of("add.u64 %d, %d, 1"), 2 * slots_of("add.u32 %r, %r, 1"));
}

TEST(Costs, FollowTheRatesOfTheGpu) { EXPECT_EQ(slots_of("add.f64 %d, %d, %d", {.f64 = 64}), 64); }

}  // namespace
}  // namespace lanewise::ptx
