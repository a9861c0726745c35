// Passes run in their order, and one that makes invalid PTX is named.
#include <gmock/gmock.h>

#include "transform/builder.hpp"
#include "transform/modules.hpp"

namespace lanewise::transform::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

struct Trace {
  std::vector<std::string> seen;
  std::function<void(ptx::Function&)> damage;
};

std::optional<ptx::Function> look(const ptx::Module& module, ptx::FunctionId kernel, Trace& trace) {
  trace.seen.push_back(mnemonics_of(module.functions[kernel]));
  return std::nullopt;
}

std::optional<ptx::Function> fence(const ptx::Module& module, ptx::FunctionId kernel, Trace&) {
  Flow flow(module, module.functions[kernel]);
  Builder(flow, 0).emit("membar.gl", {});
  return flow.to_function();
}

std::optional<ptx::Function> spoil(const ptx::Module& module, ptx::FunctionId kernel,
                                   Trace& trace) {
  ptx::Function version = module.functions[kernel];
  trace.damage(version);
  return version;
}

TEST(Pass, EachFindsTheResultOfThoseBefore) {
  Trace trace;
  const ptx::Function kernel =
      run_passes(module_with("ret;"), 0, trace, {{"look", look}, {"fence", fence}, {"look", look}});
  EXPECT_THAT(trace.seen, testing::ElementsAre("ret ", "membar.gl ret "));
  EXPECT_EQ(mnemonics_of(kernel), "membar.gl ret ");
}

void expect_caught(const std::string& flaw, std::function<void(ptx::Function&)> damage) {
  Trace trace{.damage = std::move(damage)};
  const auto run = [&] {
    run_passes(module_with("add.u32 %a, %b, 1; @%p bra END; END: ret;"), 0, trace,
               {{"fence", fence}, {"spoil", spoil}, {"look", look}});
  };
  EXPECT_THAT(run, testing::ThrowsMessage<InternalError>(AllOf(
                       HasSubstr("the pass 'spoil' made invalid PTX of k"), HasSubstr(flaw))));
  EXPECT_THAT(trace.seen, testing::IsEmpty());
}

TEST(Pass, InvalidPtxStopsThePipelineAndNamesItsPass) {
  const auto code = [](ptx::Function& kernel) -> auto& { return kernel.blocks[0].instructions; };
  expect_caught("k.ptx:6", [&](auto& kernel) { code(kernel)[0].operands.pop_back(); });
  expect_caught("does not exist", [&](auto& kernel) { code(kernel)[0].operands[1].id = 99; });
  expect_caught("does not exist", [&](auto& kernel) { code(kernel)[2].operands[0].id = 99; });
  expect_caught("does not exist", [&](auto& kernel) { code(kernel)[2].guard.predicate = 99; });
  expect_caught("does not end its block",
                [&](auto& kernel) { std::ranges::reverse(code(kernel)); });
  expect_caught("declared twice", [](auto& kernel) { kernel.registers[1] = kernel.registers[0]; });
}

}  // namespace
}  // namespace lanewise::transform::test
