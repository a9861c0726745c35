// Large kernels get the verdicts of small ones of their shape, or are refused at a limit.
#include <gmock/gmock.h>

#include "analysis/divergence.hpp"
#include "analysis/joins.hpp"
#include "analysis/shapes.hpp"
#include "ptx/parser.hpp"

namespace lanewise::analysis {
namespace {

using shapes::kernel_text;
using shapes::Shape;
using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

constexpr unsigned kLarge = 30'000;

// For each instruction with this opcode, whether its second operand is uniform.
std::vector<bool> uniform_operands(const std::string& text, ptx::Opcode opcode) {
  const ptx::Module module = ptx::parse(text, "k.ptx");
  ModuleSsa ssa(module);
  const Divergence divergence(ssa, 0);
  std::vector<bool> verdicts;
  for (const ptx::Place& site : divergence.sites()) {
    const ptx::Instruction& code = instruction_at(module, site);
    if (code.opcode != opcode) continue;
    verdicts.push_back(divergence.operand(site, code.operands[1]).is_uniform());
  }
  return verdicts;
}

TEST(Size, MakesNoDifferenceAtAndAfterTheLastJoin) {
  // %v depends on the way taken. The diamond after it is uniform.
  const std::string last =
      "brev.b32 %t0, %v; setp.eq.u32 %q0, %n, 5; mov.u32 %v, 1; @%q0 bra Z; mov.u32 %v, 2;"
      "Z: brev.b32 %t0, %v;";
  for (const Shape& shape : {shapes::kLoopExits, shapes::kFallingExits, shapes::kLiveExits,
                             shapes::kLadder, shapes::kFallThrough}) {
    for (const unsigned size : {60U, kLarge}) {
      EXPECT_THAT(uniform_operands(kernel_text(shape, size, last), ptx::Opcode::brev),
                  testing::ElementsAre(false, true))
          << size << ' ' << shape.open;
    }
  }
}

TEST(Size, LeavesUniformJoinsBetweenALoopsDivergentExits) {
  constexpr Shape kExitsInBothArms{
      "setp.eq.u32 %q0, %n, {0}; setp.eq.u32 %q1, %r0, %v; @%q0 bra A{0};"
      "@%q1 bra X{0}; add.s32 %v, %v, 1; bra B{0};"
      "A{0}: @%q1 bra X{0}; add.s32 %v, %v, 2; B{0}: brev.b32 %t0, %v;\n",
      "X{0}: clz.b32 %t0, %v; bra END;\n",
      11,
      "",
      "L:\n",
      "bra L;\n"};
  const std::string text = kernel_text(kExitsInBothArms, kLarge);
  EXPECT_EQ(uniform_operands(text, ptx::Opcode::brev), std::vector(kLarge / 11, true));
  EXPECT_EQ(uniform_operands(text, ptx::Opcode::clz), std::vector(kLarge / 11, false));
}

TEST(Size, KeepsSsaAndJoinsInProportionForALoopsExits) {
  for (const Shape& shape : {shapes::kLoopExits, shapes::kFallingExits, shapes::kLiveExits}) {
    const ptx::Module module = ptx::parse(kernel_text(shape, kLarge), "k.ptx");
    const Ssa ssa(module, module.functions[0]);
    EXPECT_LT(ssa.uses.size(), 6 * kLarge) << shape.close;
    JoinFinder finder(ssa.flow);
    std::size_t joins = 0;
    for (Node node = 0; node < ssa.flow.nodes.size(); ++node) {
      if (ssa.flow.successors[node].size() > 1) joins += finder.find(node).size();
    }
    EXPECT_LT(joins, kLarge) << shape.close;
    EXPECT_FALSE(finder.has_assumed()) << shape.close;
  }
}

TEST(Size, AssumedJoinsCoverTheRealOnes) {
  // The ladder uses up the steps, and the switch after it is left to the assumption.
  std::string last = "mov.u32 %v, 0; setp.eq.u32 %q0, %r0, 3;";
  for (unsigned i = 0; i < 100; ++i) last += fmt::format("@%q0 bra C{};", i);
  for (unsigned i = 0; i < 100; ++i) {
    last += fmt::format("C{0}: brev.b32 %t0, %v; mov.u32 %v, {0} + 1;", i);
  }
  std::vector<bool> expected(100, false);
  expected[0] = true;
  EXPECT_EQ(uniform_operands(kernel_text(shapes::kLadder, kLarge, last), ptx::Opcode::brev),
            expected);
}

TEST(Size, AJoinOfManyValuesFollowsALateChangeInOne) {
  // threadIdx.x moves down one register in each iteration, and every branch is uniform.
  constexpr Shape kShift{
      "mov.u32 %s{0}, %s{1}; mov.u32 %v, %s{0}; setp.eq.u32 %q0, %n, {0}; @%q0 bra X;\n",
      "",
      4,
      "mov.u32 %s{0}, 0; mov.u32 %s{1}, 0;\n",
      "L:\n",
      "mov.u32 %s{0}, %t1; mov.u32 %v, 0; X: mov.u32 %t1, %t2; brev.b32 %t0, %v; @%q0 bra L;\n"};
  for (const std::string source : {"%n", "%r0"}) {
    const std::string before = "mov.u32 %t1, 0; mov.u32 %t2, " + source + "; L:\n";
    Shape shape = kShift;
    shape.before = before.c_str();
    EXPECT_THAT(uniform_operands(kernel_text(shape, 400), ptx::Opcode::brev),
                testing::ElementsAre(source == "%n"));
  }
}

TEST(Size, RefusesWhatIsQuadraticInItself) {
  constexpr Shape kBreaks{"L{0}: add.s32 %v, %v, 1;\n",
                          "setp.lt.u32 %q0, %v, %n; @%q0 bra L{0}; @%q1 bra X{0};\n", 5};
  std::string targets;
  for (unsigned i = 0; i < 1000; ++i) targets += fmt::format("X{}: add.s32 %v, %v, 1;", i);
  const std::pair<std::string, const char*> cases[] = {
      {kernel_text(shapes::kTangle, 10'000), "values join in over 1000000 places"},
      {kernel_text(kBreaks, 5000, targets), "branches leave loops"}};
  for (const auto& entry : cases) {
    EXPECT_THAT([&] { uniform_operands(entry.first, ptx::Opcode::brev); },
                testing::ThrowsMessage<InputError>(
                    AllOf(StartsWith("k.ptx:4:"), HasSubstr(entry.second), HasSubstr("fix:"))));
  }
}

}  // namespace
}  // namespace lanewise::analysis
