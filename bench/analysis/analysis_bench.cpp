// Instructions analysed a second, on kernels of several shapes and of 5,000 to 500,000
// instructions. `divergence` and `aliases` build SSA and solve. `command` is all that `lanewise
// analyze` does to PTX text: parsing, every scope, frequencies, explanations, findings and the
// report.
#include <benchmark/benchmark.h>

#include "analysis/aliases.hpp"
#include "analysis/divergence.hpp"
#include "analysis/shapes.hpp"
#include "ptx/parser.hpp"
#include "report/analysis_report.hpp"

namespace lanewise {
namespace {

using shapes::kernel_text;
using shapes::Shape;

constexpr ptx::Extent kBlock{256, 1, 1};

void divergence(benchmark::State& state, const Shape& shape) {
  const ptx::Module module = ptx::parse(kernel_text(shape, state.range()), "k.ptx");
  for ([[maybe_unused]] auto iteration : state) {
    analysis::ModuleSsa ssa(module);
    benchmark::DoNotOptimize(analysis::Divergence(ssa, 0, {kBlock}).functions().size());
  }
  state.SetItemsProcessed(state.iterations() * state.range());
}

void aliases(benchmark::State& state, const Shape& shape) {
  const ptx::Module module = ptx::parse(kernel_text(shape, state.range()), "k.ptx");
  for ([[maybe_unused]] auto iteration : state) {
    benchmark::DoNotOptimize(analysis::Aliases(module, module.functions[0]).at(0, 0));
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

#define MEASURE(name, shape)                                        \
  BENCHMARK_CAPTURE(divergence, name, shapes::shape)->Apply(sizes); \
  BENCHMARK_CAPTURE(aliases, name, shapes::shape)->Apply(sizes);    \
  BENCHMARK_CAPTURE(command, name, shapes::shape)->Apply(sizes)

MEASURE(straight, kStraight);
MEASURE(diamonds, kDiamonds);
MEASURE(exits, kExits);
MEASURE(loops, kLoops);
MEASURE(nested_ifs, kNestedIfs);
MEASURE(nested_loops, kNestedLoops);
MEASURE(nested_whiles, kNestedWhiles);
MEASURE(irreducible, kIrreducible);
MEASURE(loop_exits, kLoopExits);
MEASURE(falling_exits, kFallingExits);
MEASURE(live_exits, kLiveExits);
MEASURE(calls, kCalls);
MEASURE(ladder, kLadder);
MEASURE(fall_through, kFallThrough);

}  // namespace
}  // namespace lanewise
