// Instructions analysed a second, on kernels of several shapes and of 5,000 to 500,000
// instructions. `divergence` builds SSA and solves. `command` is all that `lanewise analyze` does
// to PTX text: parsing, every scope, frequencies, explanations, findings and the report.
#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include "analysis/divergence.hpp"
#include "ptx/parser.hpp"
#include "report/analysis_report.hpp"

namespace lanewise {
namespace {

// Unit i of a kernel is `open` with {0} as i and {1} as i + 1. After all of those come the `close`
// parts, in reverse.
struct Shape {
  const char* open;
  const char* close;
  unsigned instructions;
};

constexpr Shape kStraight{
    "mad.lo.s32 %r{1}, %n, 3, %r{0}; mad.wide.s32 %d{0}, %r{1}, 4, %p; ld.global.u32 %s{0}, "
    "[%d{0}];\n"
    "shr.u32 %t{0}, %r{1}, 5; add.s32 %v, %v, %s{0};\n",
    "", 5};
constexpr Shape kDiamonds{
    "setp.lt.u32 %q{0}, %r{0}, 9; @%q{0} bra A{0}; add.s32 %r{1}, %r{0}, 1; bra B{0};\n"
    "A{0}: add.s32 %r{1}, %r{0}, %n; B{0}:\n",
    "", 5};
constexpr Shape kExits{
    "add.s32 %r{1}, %r{0}, 1; setp.eq.u32 %q{0}, %r{1}, %n; mov.u32 %v, {0}; @%q{0} bra END;\n", "",
    4};
constexpr Shape kLoops{
    "mov.u32 %s{0}, %r0; L{0}: add.s32 %s{0}, %s{0}, 32; add.s32 %v, %v, 1; bar.sync 0;\n"
    "setp.lt.u32 %q{0}, %s{0}, %n; @%q{0} bra L{0};\n",
    "", 6};
constexpr Shape kNestedIfs{
    "add.s32 %r{1}, %r{0}, 1; setp.eq.u32 %q{0}, %r{1}, 7; @%q{0} bra B{0}; add.s32 %v, %v, 1;\n",
    "B{0}: add.s32 %v, %v, 2;\n", 5};
constexpr Shape kNestedLoops{
    "mov.u32 %s{0}, 0; L{0}: add.s32 %v, %v, 1;\n",
    "add.s32 %s{0}, %s{0}, 1; setp.lt.u32 %q{0}, %s{0}, %r0; @%q{0} bra L{0};\n", 5};
constexpr Shape kNestedWhiles{
    "mov.u32 %s{0}, 0; L{0}: setp.ge.u32 %q{0}, %s{0}, %r0; @%q{0} bra B{0};\n",
    "add.s32 %s{0}, %s{0}, 1; bra L{0}; B{0}:\n", 5};
constexpr Shape kIrreducible{
    "setp.lt.u32 %q{0}, %r0, 9; @%q{0} bra B{0}; A{0}: add.s32 %v, %v, 1;\n"
    "B{0}: setp.lt.u32 %q{0}, %v, %n; @%q{0} bra A{0};\n",
    "", 5};

std::string kernel_text(const Shape& shape, unsigned instructions) {
  const unsigned units = instructions / shape.instructions;
  std::string text = fmt::format(
      ".version 8.0\n.target sm_80\n.address_size 64\n.entry k(.param .u64 p, .param .u32 n) {{\n"
      ".reg .b32 %n, %v, %r<{0}>, %s<{0}>, %t<{0}>; .reg .b64 %p, %d<{0}>; .reg .pred %q<{0}>;\n"
      "ld.param.u64 %p, [p]; ld.param.u32 %n, [n]; mov.u32 %r0, %tid.x; mov.u32 %v, 0;\n",
      units + 1);
  for (unsigned i = 0; i < units; ++i) text += fmt::format(fmt::runtime(shape.open), i, i + 1);
  for (unsigned i = units; i-- > 0;) text += fmt::format(fmt::runtime(shape.close), i);
  return text + "END: st.global.u32 [%p], %v; ret;\n}\n";
}

constexpr ptx::Extent kBlock{256, 1, 1};

void divergence(benchmark::State& state, const Shape& shape) {
  const ptx::Module module = ptx::parse(kernel_text(shape, state.range()), "k.ptx");
  for ([[maybe_unused]] auto iteration : state) {
    analysis::ModuleSsa ssa(module);
    benchmark::DoNotOptimize(analysis::Divergence(ssa, 0, {kBlock}).functions().size());
  }
  state.SetItemsProcessed(state.iterations() * state.range());
}

// Without --block, which takes one more pass.
void command(benchmark::State& state, const Shape& shape) {
  const std::string text = kernel_text(shape, state.range());
  for ([[maybe_unused]] auto iteration : state) {
    profile::Profile subject;
    subject.modules.push_back({.module = std::make_shared<ptx::Module>(ptx::parse(text, "k.ptx"))});
    analysis::ModuleSsa ssa(*subject.modules[0].module);
    findings::KernelAnalysis kernel{findings::judge_kernel(subject, ssa, 0, {}, {})};
    kernel.findings = findings::find_problems(kernel.verdicts);
    benchmark::DoNotOptimize(report::analysis_report(subject, {&kernel, 1}, {}, {}).size());
  }
  state.SetItemsProcessed(state.iterations() * state.range());
}

void sizes(benchmark::internal::Benchmark* run) {
  run->Arg(5'000)->Arg(50'000)->Arg(500'000)->Unit(benchmark::kMillisecond);
}

#define MEASURE(name, shape)                                \
  BENCHMARK_CAPTURE(divergence, name, shape)->Apply(sizes); \
  BENCHMARK_CAPTURE(command, name, shape)->Apply(sizes)

MEASURE(straight, kStraight);
MEASURE(diamonds, kDiamonds);
MEASURE(exits, kExits);
MEASURE(loops, kLoops);
MEASURE(nested_ifs, kNestedIfs);
MEASURE(nested_loops, kNestedLoops);
MEASURE(nested_whiles, kNestedWhiles);
MEASURE(irreducible, kIrreducible);

}  // namespace
}  // namespace lanewise
