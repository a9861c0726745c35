// The rule of contraction against ptxas. LANEWISE_SEEDS=FIRST:COUNT tries more kernels.
#include "analysis/contraction.hpp"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "fuzz/kernels/random_kernel.hpp"
#include "fuzz/kernels/random_terms.hpp"
#include "optimize/harness.hpp"
#include "optimize/machine_contraction.hpp"
#include "ptx/parser.hpp"
#include "ptx/verifier.hpp"

namespace lanewise::optimize::test {
namespace {

TEST(ContractionRule, AgreesWithPtxasOnRandomTerms) {
  std::size_t sums = 0;
  std::size_t contracted = 0;
  std::size_t departures = 0;
  for (const std::uint64_t seed : fuzz::seeds(4)) {
    const std::string text = fuzz::random_terms(seed);
    const ptx::Module module = ptx::parse(text, "terms.ptx");
    ptx::verify(module);
    const Contractions machine(module, 0, 90);
    sums += machine.sums();
    contracted += analysis::find_contractions(module, 0).size();
    for (const ptx::Place& site : machine.departures()) {
      ++departures;
      fmt::print("seed {}: ptxas differs on line {}\n", seed, instruction_at(module, site).line);
    }
  }
  fmt::print("the rule holds for {} of {} sums, and contracts {}\n", sums - departures, sums,
             contracted);
  EXPECT_GT(10 * contracted, sums);
  EXPECT_LE(1000 * departures, sums);  // docs/arithmetic.md says what the rule leaves out
}

// Each reads %r1 and %r2, %h1 and %h2, or %d1 and %d2, and writes %r0, %h0 or %d0.
std::vector<std::string> instructions_between() {
  std::vector<std::string> all{
      "div.rn.f32 %r0, %r1, 0f40000000",
      "div.full.f32 %r0, %r1, %r2",
      "div.rz.f64 %d0, %d1, %d2",
      "sqrt.rn.f32 %r0, %r1",
      "sqrt.rz.f32 %r0, 0f40400000",
      "sqrt.approx.f32 %r0, %r1",
      "rcp.rn.f64 %d0, 0d4008000000000000",
      "rcp.rz.f64 %d0, 0d4008000000000000",
      "rsqrt.approx.f64 %d0, %d1",
      "rsqrt.approx.ftz.f64 %d0, %d1",
      "cvt.rn.f32.s64 %r0, %d1",
      "bfind.u64 %r0, %d1",
      "bfind.s32 %r0, %r1",
      "fns.b32 %r0, %r1, %r2, 1",
      "div.s32 %r0, %r1, 0",
      "div.s32 %r0, 100, 7",
      "div.s32 %r9, %r1, %r2",
      "div.s64 %d9, %d1, %d2",
      "bar.sync 0",
      "bar.warp.sync -1",
      "shfl.sync.bfly.b32 %r0, %r1, 1, 31, -1",
      "activemask.b32 %r9; and.b32 %r9, %r9, 255; vote.sync.ballot.b32 %r0, %odd, %r9",
      "membar.gl",
      "fence.acq_rel.cta",
      "fence.proxy.alias",
      "pmevent 1",
      "atom.shared.add.f32 %r0, [%r1], %r2",
      "atom.release.gpu.global.add.u32 %r0, [%d1], %r2",
      "atom.acquire.gpu.global.add.u32 %r0, [%d1], %r2",
      "st.release.gpu.global.b32 [%d1], %r1",
      "ld.volatile.global.b32 %r0, [%d1]",
      "@%odd st.global.b32 [%d1], %r1",
      "tex.1d.v4.f32.s32 {%r0, %r7, %r8, %r9}, [%d1, {%r1}]",
      ("mma.sync.aligned.m8n8k4.row.col.f16.f16.f16.f16 {%r0, %r7, %r8, %r9}, {%r1, %r2},"
       "{%r1, %r2}, {%r1, %r2, %r1, %r2}")};
  for (const char* opcode : {"div", "rem"}) {
    for (const auto& [type, name] :
         {std::pair{"u16", "%h"}, {"s32", "%r"}, {"u32", "%r"}, {"s64", "%d"}}) {
      for (const char* sources : {"{0}1, {0}2", "{0}1, 8", "100, {0}1"})
        all.push_back(fmt::format("{}.{} {}0, {}", opcode, type, name,
                                  fmt::format(fmt::runtime(sources), name)));
    }
  }
  // These leave the warp diverged, so they come last.
  all.insert(all.end(), {"mov.u32 %r9, %lanemask_le; match.any.sync.b32 %r0, %r1, %r9",
                         "bar.warp.sync -1", "bar.sync 0"});
  return all;
}

// One line for each instruction, on which it stands between a product and its sum.
void expect_agreement(const std::vector<std::string>& between, const std::string& before = "",
                      const std::string& after = "") {
  std::string body = ".reg .b16 %h<3>;" + before;
  for (const std::string& instruction : between) {
    body += fmt::format(
        "ld.volatile.global.v2.b16 {{%h1, %h2}}, [%in];"
        "ld.volatile.global.v2.b32 {{%r1, %r2}}, [%in];"
        "ld.volatile.global.v2.b64 {{%d1, %d2}}, [%in];"
        "ld.volatile.global.v2.f32 {{%f1, %f2}}, [%in];"
        "mul.f32 %f3, %f1, %f2; {}; ld.volatile.global.f32 %f4, [%in]; sub.f32 %f5, %f3, %f4;"
        "st.volatile.global.f32 [%out], %f5; st.volatile.global.b16 [%out], %h0;"
        "st.volatile.global.b32 [%out], %r0; st.volatile.global.b64 [%out], %d0;\n",
        instruction);
  }
  ptx::Module module = *kernel(body + after);
  const std::uint32_t first_line =
      module.functions[0].blocks.back().instructions.back().line - between.size() - 1;
  for (const std::uint32_t architecture : {75, 80, 90}) {
    module.architecture = architecture;
    const Contractions machine(module, 0, architecture);
    EXPECT_EQ(machine.sums(), between.size());
    for (const ptx::Place& site : machine.departures()) {
      ADD_FAILURE() << "sm_" << architecture << ": " << before
                    << between.at(instruction_at(module, site).line - first_line);
    }
  }
}

TEST(ContractionRule, AgreesWithPtxasOnWhatEndsABasicBlock) {
  expect_agreement(instructions_between());
}

TEST(ContractionRule, AgreesWithPtxasOnWarpOperationsAroundBranches) {
  for (const char* before :
       {"@%odd bra END;", "@%odd ret;", "@%odd bra JOIN; st.global.b32 [%in], %t; JOIN:",
        "mov.u32 %r9, %ctaid.x; setp.eq.u32 %p1, %r9, 0; @%p1 bra END;"}) {
    expect_agreement({"shfl.sync.bfly.b32 %r0, %r1, 1, 31, -1", "bar.warp.sync -1", "bar.sync 0",
                      "barrier.sync 0"},
                     before, "END: st.global.b32 [%in], %x;");
  }
}

}  // namespace
}  // namespace lanewise::optimize::test
