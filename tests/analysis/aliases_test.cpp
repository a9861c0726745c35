// cases/pointers.ptx holds its expectations as comments. tests/fuzz checks against real addresses.
#include "analysis/aliases.hpp"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "analysis/shapes.hpp"
#include "ptx/parser.hpp"
#include "ptx/predicates.hpp"
#include "support/file.hpp"
#include "support/text.hpp"

namespace lanewise::analysis {
namespace {

// By PTX line, of the line's last access, over all the calls of its function.
std::map<std::uint32_t, Targets> targets_by_line(ModuleSsa& ssa, ptx::FunctionId kernel) {
  std::map<const ptx::Instruction*, Targets> accesses;
  const auto contexts = ssa.contexts(kernel);
  for (const CallContext& context : contexts->all) {
    for (const Step& step : context.ssa.steps) {
      if (step.kind != StepKind::instruction) continue;
      const ptx::Instruction& code = context.ssa.instruction_of(step);
      if (const ptx::Operand* address = sole_address(code))
        accesses[&code].add(contexts->points_to().of(context, step, *address, code.space));
    }
  }
  std::map<std::uint32_t, Targets> lines;
  for (const auto& [code, targets] : accesses) lines[code->line] = targets;
  return lines;
}

TEST(PointsTo, MeetsTheExpectationsOfItsCases) {
  const std::string text = read_text_file("cases/pointers.ptx");
  const ptx::Module module = ptx::parse(text, "pointers.ptx");
  ModuleSsa ssa(module);
  std::map<std::uint32_t, std::string> found;
  for (ptx::FunctionId id = 0; id < module.functions.size(); ++id) {
    if (!module.functions[id].is_kernel) continue;
    for (const auto& [line, targets] : targets_by_line(ssa, id))
      found[line] = to_string(targets, module.functions[id]);
  }
  std::uint32_t number = 0;
  unsigned expectations = 0;
  for (const std::string_view line : split(text, '\n')) {
    const std::size_t mark = line.find("//= ");
    ++number;
    if (mark == std::string_view::npos) continue;
    EXPECT_EQ(found[number], line.substr(mark + 4)) << "pointers.ptx:" << number;
    ++expectations;
  }
  EXPECT_GT(expectations, 0);
}

TEST(PointsTo, FollowsAPointerThroughALargeKernelOfEachShape) {
  for (const shapes::Shape& shape : {shapes::kNestedLoops, shapes::kLiveExits, shapes::kLadder,
                                     shapes::kFallThrough, shapes::kCalls}) {
    const ptx::Module module =
        ptx::parse(shapes::kernel_text(shape, 10'000, "mad.wide.u32 %p, %v, 4, %p;"), "k.ptx");
    ModuleSsa ssa(module);
    EXPECT_EQ(to_string(targets_by_line(ssa, 0).rbegin()->second, module.functions[0]),
              "global: p");
  }
}

// %p and %q are pointer parameters, and %own is %p + 4 * threadIdx.x.
ptx::Module kernel_with(const std::string& body) {
  return ptx::parse(R"(.version 8.0
    .target sm_90
    .address_size 64
    .global .u32 g, h; .shared .u32 a[64], b[64]; .extern .shared .u32 c[], d[];
    .entry k(.param .u64 p, .param .u64 q) {
      .reg .b64 %p, %q, %own, %d<3>; .reg .b32 %x, %r; .reg .pred %odd;
      ld.param.u64 %p, [p]; ld.param.u64 %q, [q]; mov.u32 %x, %tid.x; setp.eq.u32 %odd, %x, 1;
      mad.wide.u32 %own, %x, 4, %p;)" +
                        body + "}",
                    "k.ptx");
}

// Who may overlap in the kernel's last two instructions: a letter for each kind of Between.
std::string overlaps(const std::string& body, const NoAlias& assertion = {}) {
  const ptx::Module module = kernel_with(body);
  ModuleSsa ssa(module);
  const Aliases aliases(ssa, 0, assertion);
  const auto& code = module.functions[0].blocks[0].instructions;
  const Footprint& first = *aliases.at(0, code.size() - 2);
  const Footprint& second = *aliases.at(0, code.size() - 1);
  const auto moved = aliases.of_moved(code);
  EXPECT_EQ(aliases.may_overlap(*moved[code.size() - 2], *moved.back(), Between::one_thread),
            aliases.may_overlap(first, second, Between::one_thread))
      << body;
  std::string letters;
  for (const Between threads :
       {Between::any_threads, Between::one_thread, Between::lanes, Between::columns}) {
    const bool overlap = aliases.may_overlap(first, second, threads);
    EXPECT_EQ(overlap, aliases.may_overlap(second, first, threads)) << body;
    if (overlap) letters += "AOLC"[static_cast<int>(threads)];
  }
  return letters;
}

TEST(Aliases, ObjectsAreApartUnlessTheyMayShareBytes) {
  EXPECT_EQ(overlaps("st.u32 [a], 0; st.shared.u32 [b], 0;"), "");
  EXPECT_EQ(overlaps("st.u32 [a], 0; st.shared.u32 [c], 0;"), "");
  EXPECT_EQ(overlaps("st.u32 [a], 0; st.u32 [%p], 0;"), "");
  EXPECT_EQ(overlaps("st.u32 [g], 0; st.u32 [h], 0;"), "");
  EXPECT_EQ(overlaps("st.u32 [%p], 0; ld.global.nc.u32 %r, [%q];"), "");
  EXPECT_EQ(overlaps("st.shared.u32 [c+4], 0; st.shared.u32 [d], 0;"), "AOLC");
  EXPECT_EQ(overlaps("st.u32 [a], 0; st.shared::cluster.u32 [a], 0;"), "AOLC");
  EXPECT_EQ(overlaps("st.u32 [g], 0; st.u32 [%p], 0;", {true}), "AOLC");
}

TEST(Aliases, ParametersAreApartOnlyByAssertion) {
  const std::string both = "st.u32 [%p], 0; st.u32 [%q], 0;";
  EXPECT_EQ(overlaps(both), "AOLC");
  EXPECT_EQ(overlaps(both, {true}), "");
  EXPECT_EQ(overlaps(both, {true, {{0}}}), "");
  EXPECT_EQ(overlaps(both, {true, {{0}, {1}}}), "AOLC");
}

TEST(Aliases, OffsetsAndStridesKeepThreadsApart) {
  EXPECT_EQ(overlaps("st.u32 [%own], 0; st.u32 [%own], 0;"), "AOL");
  EXPECT_EQ(overlaps("st.u32 [%own], 0; st.u32 [%own+4], 0;"), "ALC");
  EXPECT_EQ(overlaps("st.u8 [%own], 0; st.u8 [%own+1], 0;"), "A");
  EXPECT_EQ(overlaps("st.u32 [%own], 0; st.u32 [%own+4096], 0;"), "A");
  EXPECT_EQ(overlaps("st.u32 [%p], 0; st.u32 [%p], 0;"), "AOLC");
  EXPECT_EQ(overlaps("mad.wide.u32 %d0, %x, 4, %p; st.u8 [%own], 0; st.u8 [%d0+1], 0;"), "A");
  EXPECT_EQ(
      overlaps("mov.b64 %d0, %own; @%odd add.s64 %d0, %d0, 8; st.u8 [%own], 0; st.u8 [%d0], 0;"),
      "AOLC");
  // Two halves of 2^32 wrap round.
  EXPECT_EQ(overlaps("add.u32 %r, %x, 0x80000000; add.u32 %r, %r, 0x80000000;"
                     "st.shared.u8 [%x], 0; st.shared.u8 [%r], 0;"),
            "AOL");
  EXPECT_EQ(overlaps("st.bulk.shared::cta [a], 64, 0; red.shared.add.u32 [a+8], 1;"), "AOLC");
}

TEST(Aliases, DataIsNeverWrittenIfNoStoreCanReachIt) {
  const auto is_never_written = [](const std::string& before) {
    const ptx::Module module = kernel_with(before + "ld.global.u32 %r, [%q];");
    const ptx::Function& kernel = module.functions[0];
    return Aliases(module, kernel, {true})
        .is_never_written(0, kernel.blocks[0].instructions.size() - 1);
  };
  EXPECT_TRUE(is_never_written("st.u32 [%own], 0; st.shared.u32 [%x], 0;"));
  EXPECT_FALSE(is_never_written("red.add.u32 [%q+64], 1;"));
  EXPECT_FALSE(is_never_written("ld.u64 %d0, [%p]; st.u32 [%d0], 0;"));
  EXPECT_FALSE(is_never_written("sust.b.1d.b32.trap [%p, {%x}], {%x};"));
}

}  // namespace
}  // namespace lanewise::analysis
