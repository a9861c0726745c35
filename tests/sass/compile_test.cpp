#include "sass/compile.hpp"

#include <gtest/gtest.h>

#include <algorithm>

#include "ptx/parser.hpp"

namespace lanewise::sass {
namespace {

const Instruction* find(const Compiled& compiled, Opcode opcode) {
  const std::vector<Instruction>& code = compiled.kernel.instructions;
  const auto found = std::ranges::find(code, opcode, &Instruction::opcode);
  return found == code.end() ? nullptr : &*found;
}

TEST(Compile, TiesEqualKernelsToTheirOwnModules) {
  const std::string header = ".version 8.0 .target sm_80 .address_size 64 ";
  const std::string kernel =
      ".entry k(.param .u64 p) { .reg .u64 a; ld.param.u64 a, [p];"
      "st.global.u64 [a], a; }";
  const auto alone = compile(ptx::parse(header + kernel, "a.ptx"), 0, 80);
  const ptx::Module larger = ptx::parse(header + ".entry other() {}" + kernel, "b.ptx");
  const auto second = compile(larger, 1, 80);
  EXPECT_EQ(find(*alone, Opcode::STG)->from, (ptx::Place{0, 0, 1}));
  EXPECT_EQ(find(*second, Opcode::STG)->from, (ptx::Place{1, 0, 1}));
  EXPECT_EQ(resources_of(larger, 1, 80).code_hash, alone->resources.code_hash);
}

// PTX that a newer .version or .target would make illegal still compiles for today's GPUs.
TEST(OldPtx, CompilesWithItsWarpOperations) {
  const ptx::Module module = ptx::parse(R"(.version 3.0 .target sm_30 .address_size 64
    .entry k(.param .u64 out) { .reg .u64 a; .reg .f32 f; ld.param.u64 a, [out];
      mov.b32 f, %tid.x; mad.f32 f, f, f, f; shfl.bfly.b32 f, f, 1, 31; st.global.f32 [a], f; })",
                                        "old.ptx");
  EXPECT_TRUE(find(*compile(module, 0, 80), Opcode::SHFL));
}

TEST(OldPtx, CompilesWithoutTheAbi) {
  const ptx::Module module = ptx::parse(R"(.version 1.4 .target sm_10
    .local .u32 x[64];
    .entry k(.param .u64 out) { .reg .u64 a; .reg .u32 i; ld.param.u64 a, [out];
      ld.global.u32 i, [a]; st.local.u32 x[i], i; ld.local.u32 i, [x]; st.global.u32 [a], i; })",
                                        "old.ptx");
  EXPECT_TRUE(find(*compile(module, 0, 80), Opcode::STL));
}

}  // namespace
}  // namespace lanewise::sass
