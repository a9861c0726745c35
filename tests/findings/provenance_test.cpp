// What the advice knows of a branch's condition.
#include "findings/provenance.hpp"

#include <gtest/gtest.h>

#include "ptx/parser.hpp"

namespace lanewise::findings {
namespace {

// Of the guard that ends the first block of `is_inside`, which is called with %i and %n.
Provenance condition_after(const std::string& setup) {
  const ptx::Module module = ptx::parse(R"(.version 8.0
    .target sm_80
    .address_size 64
    .extern .func (.reg .b32 r) elsewhere();
    .func is_inside(.reg .b32 i, .reg .b32 n) { .reg .pred %p; setp.ge.u32 %p, i, n; @%p ret; trap; }
    .entry k(.param .u32 n) { .reg .b32 %i, %n; ld.param.u32 %n, [n]; mov.u32 %i, %tid.x;)" +
                                            setup + "call is_inside, (%i, %n); }",
                                        "k.ptx");
  analysis::ModuleSsa ssa(module);
  const ptx::Place branch{*find_function(module, "is_inside"), 0, 1};
  return Provenances(ssa, *find_function(module, "k"))
      .of(branch, instruction_at(module, branch).guard.predicate);
}

TEST(Provenance, FollowsArgumentsIntoAFunction) {
  EXPECT_TRUE(condition_after("").is_bounds_check());
  EXPECT_TRUE(condition_after("ld.shared.u32 %i, [%i];").data);
  EXPECT_TRUE(condition_after("and.b32 %i, %i, 1;").irregular);
  EXPECT_TRUE(condition_after("ld.shared.u32 %i, [%i]; mov.u32 %i, %tid.x;").is_bounds_check());
}

TEST(Provenance, ARemainderByAConstantIsNoBoundsCheck) {
  const std::string quotient = "mul.hi.u32 %n, %i, 1374389535; shr.u32 %n, %n, 5;";
  EXPECT_TRUE(condition_after(quotient + "mad.lo.s32 %i, %n, -100, %i;").irregular);
  EXPECT_TRUE(condition_after(quotient + "mul.lo.s32 %n, %n, 100; sub.s32 %i, %i, %n;").irregular);
  EXPECT_TRUE(condition_after("sub.s32 %i, %n, %i;").is_bounds_check());
}

TEST(Provenance, IsUnknownAfterUnknownCodeAndInAKernelThatIsRefused) {
  for (const char* setup : {"call (%i), elsewhere;", "add.u32 %i, %i;"}) {
    EXPECT_TRUE(condition_after(setup).may_be_bounds_check()) << setup;
    EXPECT_FALSE(condition_after(setup).is_bounds_check()) << setup;
  }
}

}  // namespace
}  // namespace lanewise::findings
