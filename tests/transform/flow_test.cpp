// The editable control-flow graph, and the builder that writes into it.
#include "transform/flow.hpp"

#include <gmock/gmock.h>

#include "transform/builder.hpp"
#include "transform/modules.hpp"
#include "transform/rounding.hpp"

namespace lanewise::transform::test {
namespace {

using testing::ElementsAre;

TEST(Flow, EditsOfTheLayoutKeepTheResultsOfRandomKernels) {
  expect_same_results([](ptx::Module& module) {
    for (ptx::FunctionId id = 0; id < module.functions.size(); ++id) {
      if (!module.functions[id].is_defined()) continue;
      Flow flow(module, with_explicit_rounding(module, id));
      flow.insert_entry();
      flow.merge_returns();
      flow.simplify();
      flow.lay_out();
      module.functions[id] = flow.to_function();
    }
  });
}

TEST(Flow, SimplifyingLeavesStraightCodeInOneBlock) {
  const ptx::Module module =
      module_with("mov.u32 %a, 1; bra A; B: not.b32 %a, %a; ret; C: bra B; A: bra C; trap;");
  Flow flow(module, module.functions[0]);
  flow.simplify();
  EXPECT_EQ(flow.blocks[0].code.size(), 2);
  EXPECT_EQ(mnemonics_of(flow.to_function()), "mov.u32 not.b32 ret ");
}

TEST(Flow, AnEndlessLoopOfEmptyBlocksStays) {
  const ptx::Module module = module_with("@%p ret; A: bra B; B: bra A;");
  Flow flow(module, module.functions[0]);
  flow.simplify();
  EXPECT_EQ(mnemonics_of(flow.to_function()), "@bra bra.uni ret ");
}

TEST(Flow, ExitIsNoReturnInADeviceFunction) {
  const ptx::Module module = module_with("ret;", ".func f() { exit; }");
  EXPECT_EQ(mnemonics_of(Flow(module, module.functions[0]).to_function()), "exit ");
}

TEST(Flow, ANewEntryIsOutsideALoopAtTheStart) {
  const ptx::Module module = module_with("TOP: not.b32 %a, %a; @%p bra TOP; ret;");
  Flow flow(module, module.functions[0]);
  flow.insert_entry();
  Builder(flow, 0).emit("trap", {}, flow.blocks.back().last.guard);
  const ptx::Function kernel = flow.to_function();
  verify_rewrite("test", module, kernel);
  EXPECT_EQ(mnemonics_of(kernel), "@trap not.b32 @bra ret ");
  const ptx::BlockId top = kernel.blocks.at(2).instructions.at(1).operands[0].id;
  EXPECT_EQ(kernel.blocks[top].instructions.at(0).opcode, ptx::Opcode::not_);
}

TEST(Flow, AGuardedWriteEndsNoLife) {
  const ptx::Module module =
      module_with("@%p mov.u32 %a, 1; mov.u32 %b, 2; bra USE; USE: add.u32 %a, %a, %b; ret;");
  const Flow flow(module, module.functions[0]);
  const auto live_at = [&](ptx::BlockId block) {
    const auto live = flow.live_in(graph::reversed(flow.graph()));
    std::vector<std::string> names;
    for (const ptx::RegisterId reg : live[block])
      names.push_back(flow.function.registers[reg].name);
    std::ranges::sort(names);
    return names;
  };
  EXPECT_THAT(live_at(0), ElementsAre("%a", "%p"));
  EXPECT_THAT(live_at(1), ElementsAre("%a", "%b"));
}

TEST(Builder, GivesResultsTheirTypesAndNamesOfTheirOwn) {
  const ptx::Module module = module_with(".reg .b32 %lw1; mov.u32 %lw1, 0; ret;");
  Flow flow(module, module.functions[0]);
  Builder build(flow, 0);
  const ptx::Operand id = build.linear_id(ptx::Special::tid_x, ptx::Special::ntid_x, 1);
  const ptx::Operand wide = build.compute("mul.wide.u32", {id, literal(4)});
  const ptx::Operand test = build.compute("setp.eq.u64", {wide, literal(0)});
  build.both(register_operand(test.id, true), test);
  EXPECT_EQ(flow.type_of(wide.id), ptx::Type::b64);
  EXPECT_EQ(flow.type_of(test.id), ptx::Type::pred);
  EXPECT_EQ(mnemonics_of(flow.to_function()),
            "mov.u32 mov.u32 mul.wide.u32 setp.eq.u64 not.pred and.pred ret ");
  verify_rewrite("test", module, flow.to_function());
}

}  // namespace
}  // namespace lanewise::transform::test
