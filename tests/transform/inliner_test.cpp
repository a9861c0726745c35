#include "transform/inliner.hpp"

#include <gmock/gmock.h>

#include "transform/modules.hpp"

namespace lanewise::transform::test {
namespace {

Flow inline_all(const ptx::Module& module, const char* kernel = "k") {
  return inline_calls(module, *find_function(module, kernel), [](ptx::FunctionId) { return true; });
}

std::string inlined(const std::string& body, const std::string& functions) {
  const ptx::Module module = module_with(body, functions);
  const ptx::Function kernel = inline_all(module).to_function();
  verify_rewrite("inline", module, kernel);
  return mnemonics_of(kernel);
}

TEST(Inliner, KeepsTheResultsOfRandomKernels) {
  unsigned grown = 0;
  expect_same_results([&](ptx::Module& module) {
    ptx::Function& kernel = module.functions[*find_function(module, "fuzz")];
    const std::size_t before = kernel.blocks.size();
    kernel = inline_all(module, "fuzz").to_function();
    grown += kernel.blocks.size() > before + 2 ? 1 : 0;
  });
  EXPECT_GT(grown, 0);
}

TEST(Inliner, LeavesARecursiveCall) {
  EXPECT_EQ(inlined("call f; ret;", ".func f() { membar.gl; call f; ret; }"),
            "membar.gl call ret ");
}

TEST(Inliner, BranchesAroundAGuardedCall) {
  EXPECT_EQ(inlined("@%p call f; ret;", ".func f() { membar.gl; ret; }"), "@bra membar.gl ret ");
}

TEST(Inliner, InlinesACallThatCannotReturn) {
  EXPECT_EQ(inlined("call f;", ".func f() .noreturn { membar.gl; exit; }"), "membar.gl exit ");
}

TEST(Inliner, KeepsAProductFromBeingContractedWithTheCallersSum) {
  EXPECT_EQ(inlined("call (%f), square, (%f); add.f32 %f, %f, %f; ret;",
                    ".func (.reg .f32 %y) square(.reg .f32 %x) { mul.f32 %y, %x, %x; ret; }"),
            "mov.b32 mul.f32 mov.b32 add.rn.f32 ret ");
}

TEST(Inliner, SaysWhereEachBlockCameFrom) {
  const ptx::Module module = module_with("call f; call f; ret;", ".func f() { membar.gl; ret; }");
  std::vector<std::optional<ptx::Place>> sources;
  const ptx::Function kernel = inline_all(module).to_function(&sources);
  ASSERT_EQ(sources.size(), kernel.blocks.size());
  EXPECT_EQ(sources[0], ptx::Place{1});
  EXPECT_EQ(std::ranges::count(sources, std::optional(ptx::Place{0})), 2);
}

}  // namespace
}  // namespace lanewise::transform::test
