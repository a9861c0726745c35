// Where accesses may move, and where they may not.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "optimize/harness.hpp"
#include "optimize/schedule/scheduler.hpp"
#include "ptx/printer.hpp"

namespace lanewise::optimize::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

constexpr double kEarliest = 0;
constexpr double kLatest = 1;

// The kernel with the accesses that mention `subject` moved as far as they go. The result is
// checked.
std::string moved(const std::string& body, const std::string& subject, double gene,
                  const std::string& declarations = "", const analysis::NoAlias& assertion = {}) {
  const auto original = kernel(body, declarations);
  const ptx::Function& function = original->functions.back();
  const Scheduler scheduler(*original, function, assertion);
  Genome genome;
  for (const Mobility& mobility : scheduler.mobilities()) {
    const std::string text =
        print(*original, function, function.blocks[mobility.block].instructions[mobility.index]);
    genome.push_back(text.find(subject) != std::string::npos ? gene : Scheduler::kStay);
  }
  ptx::Module module = *original;
  module.functions.back() = scheduler.decode(genome, true);
  std::string text = ptx::print(module);
  const Check check = Reference(original, launch())
                          .check(std::make_shared<ptx::Module>(ptx::parse(text, "moved.ptx")));
  EXPECT_FALSE(check.rejects()) << check.reason << '\n' << text;
  return text;
}

const std::string kKeep = "st.global.u32 [%out+1024], %r7;";

// Whether the load into %r7 gets ahead of an instruction.
bool passes(const std::string& first, const std::string& load, const std::string& declarations = "",
            const analysis::NoAlias& assertion = {}) {
  const auto original = kernel(first + load + kKeep, declarations);
  const ptx::Function& function = original->functions.back();
  const auto& code = function.blocks[0].instructions;
  const auto is_load = [&](const ptx::Instruction& it) { return it.opcode == ptx::Opcode::ld; };
  const auto at = std::find_if(code.rbegin(), code.rend(), is_load);
  const Dependences dependences =
      find_dependences(function, code, analysis::Aliases(*original, function, assertion));
  const std::uint32_t index = code.rend() - at - 1;
  return std::ranges::count(dependences[index], index - 1) == 0;
}

TEST(Dependences, OffsetsFromOneBaseTellAccessesApart) {
  const std::string store = "add.s64 %d1, %out, 8; st.global.v2.u32 [%d1+8], {%x, %x};";
  EXPECT_TRUE(passes(store, "ld.global.u32 %r7, [%out+12];"));
  EXPECT_FALSE(passes(store, "ld.global.u32 %r7, [%out+16];"));
  EXPECT_FALSE(passes(store, "ld.global.u8 %r7, [%out+23];"));
  EXPECT_TRUE(passes(store, "ld.global.u32 %r7, [%out+24];"));
  EXPECT_FALSE(passes("mov.b64 %d1, %out; add.s64 %out, %out, %d2; st.global.u32 [%d1], %x;",
                      "ld.global.u32 %r7, [%out+4];"));
}

TEST(Dependences, SpacesVariablesAndReadOnlyDataTellAccessesApart) {
  const std::string arrays = ".shared .u32 a[64], b[64]; .extern .shared .u32 c[], d[];";
  const std::string index = "mov.u32 %r1, a; mad.lo.u32 %r1, %t, 4, %r1; st.shared.u32 [%r1], %x;";
  EXPECT_TRUE(passes(index, "ld.shared.u32 %r7, [b+4];", arrays));
  EXPECT_FALSE(passes(index, "ld.shared.u32 %r7, [a+4];", arrays));
  EXPECT_FALSE(passes(index, "ld.shared.u32 %r7, [%x];", arrays));
  EXPECT_FALSE(passes("st.shared.u32 [c], %x;", "ld.shared.u32 %r7, [d];", arrays));
  EXPECT_TRUE(passes(index, "ld.global.u32 %r7, [%in];", arrays));
  EXPECT_TRUE(passes("st.global.u32 [%out], %x;", "ld.global.nc.u32 %r7, [%in];"));
}

TEST(Dependences, ParametersAliasUnlessTheUserSaysOtherwise) {
  const std::string store = "st.global.u32 [%out], %x;";
  EXPECT_FALSE(passes(store, "ld.global.u32 %r7, [%in];"));
  EXPECT_TRUE(passes(store, "ld.global.u32 %r7, [%in];", "", {true}));
  EXPECT_FALSE(passes(store, "ld.global.u32 %r7, [%in];", "", {true, {{0}, {1}}}));
  EXPECT_FALSE(passes("selp.b64 %d1, %in, %out, %odd; st.global.u32 [%d1], %x;",
                      "ld.global.u32 %r7, [%in];", "", {true}));
  EXPECT_FALSE(passes("ld.global.u64 %d1, [%out]; st.global.u32 [%d1], %x;",
                      "ld.global.u32 %r7, [%in];", "", {true}));
}

TEST(Dependences, NothingCrossesAWall) {
  for (const std::string wall : {"bar.sync 0;", "membar.gl;", "red.global.add.u32 [%out], 1;",
                                 "ld.volatile.global.u32 %r1, [%out];", "mov.u32 %r1, %clock;"}) {
    EXPECT_FALSE(passes(wall, "ld.global.nc.u32 %r7, [%in+4];")) << wall;
  }
}

TEST(Dependences, SpansCountWhatMustComeBeforeAndAfter) {
  const std::vector<Span> spans = find_spans({{}, {0}, {}, {1}, {2, 3}});
  EXPECT_EQ(spans[1].earliest, 1);
  EXPECT_EQ(spans[1].latest, 2);
  EXPECT_EQ(spans[2].earliest, 0);
  EXPECT_EQ(spans[2].latest, 3);
}

TEST(Schedule, ALoadRisesUnderThePredicatesThatItPasses) {
  // Only some threads have a pointer.
  const std::string text = moved(
      "setp.lt.u32 %p1, %t, 40; selp.b64 %d1, %in, 0, %odd; selp.b64 %d1, %d1, 0, %p1;"
      "@!%odd bra END; @!%p1 bra END; add.s64 %d2, %d1, 4; ld.global.u32 %r7, [%d2];" +
          kKeep + "END:",
      "[%d2]", kEarliest);
  EXPECT_THAT(text, ContainsRegex("and.pred.*@%lw[0-9]+ ld.global.u32.%r7"));
  EXPECT_LT(text.find("[%d2]"), text.find("bra"));
}

TEST(Schedule, ALoadStaysInItsTreegion) {
  const std::string text =
      moved("@%odd bra JOIN; not.b32 %x, %x; JOIN: ld.global.u32 %r7, [%in+4];" + kKeep +
                "st.global.u32 [%out], %x;",
            "[%in+4]", kEarliest);
  EXPECT_GT(text.find("[%in+4]"), text.find("JOIN:"));
}

TEST(Schedule, AStoreSinksWithACopyOnEachWay) {
  const std::string text = moved(
      "st.global.u32 [%out+256], %x; @%odd bra A; not.b32 %x, %x; bra END; A: brev.b32 %x, %x;"
      "END: st.global.u32 [%out], %x;",
      "[%out+256]", kLatest);
  EXPECT_GT(text.find("[%out+256]"), text.find("bra A"));
  EXPECT_LT(text.find("[%out+256]"), text.find("A:"));
  EXPECT_GT(text.rfind("[%out+256]"), text.find("A:"));
}

TEST(Schedule, ALoadSinksOnlyToWhereItIsRead) {
  const std::string text =
      moved("ld.global.u32 %r7, [%in+4]; @%odd bra END;" + kKeep + "END:", "[%in+4]", kLatest);
  EXPECT_GT(text.find("[%in+4]"), text.find("bra"));
  EXPECT_EQ(text.find("[%in+4]"), text.rfind("[%in+4]"));
}

TEST(Schedule, OnlyTheAssertionMarksLoadsReadOnly) {
  const std::string body = "ld.global.u32 %r7, [%in+4]; ld.global.u32 %r6, [%out];" + kKeep;
  EXPECT_THAT(moved(body, "", Scheduler::kStay), Not(HasSubstr(".nc")));
  EXPECT_THAT(moved(body, "", Scheduler::kStay, "", {true}),
              ContainsRegex("ld.global.nc.u32.%r7.*ld.global.u32.%r6"));
}

}  // namespace
}  // namespace lanewise::optimize::test
