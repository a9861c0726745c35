// How fast PTX is parsed, verified and printed, in bytes of the input a second.
//
//   ptx_bench [benchmark options] [FILE.ptx...]
//
// Without files it uses generated text that is all instructions and .loc directives, each result in
// a new register. That is slower per byte than compilers' output, with its long names and comments.
#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <random>
#include <string>

#include "ptx/parser.hpp"
#include "ptx/printer.hpp"
#include "ptx/verifier.hpp"
#include "support/file.hpp"

namespace lanewise::ptx {
namespace {

constexpr unsigned kKernels = 200;
constexpr unsigned kBlocksPerKernel = 100;

std::string generate_kernel(unsigned number, std::mt19937& random) {
  std::string text = fmt::format(
      ".visible .entry kernel{0}(.param .u64 kernel{0}_param_0)\n{{\n"
      "\t.reg .pred %p<{1}>;\n\t.reg .b32 %r<{2}>;\n\t.reg .f32 %f<{2}>;\n\t.reg .b64 %rd<{2}>;\n"
      "\tld.param.u64 \t%rd0, [kernel{0}_param_0];\n\tmov.u32 \t%r0, %tid.x;\n",
      number, kBlocksPerKernel, 2 * kBlocksPerKernel + 1);
  for (unsigned block = 0; block < kBlocksPerKernel; ++block) {
    text += fmt::format(
        "$L__BB{0}_{1}:\n\t.loc\t1 {5} 5\n"
        "\tmad.lo.s32 \t%r{2}, %r{4}, {6}, %r0;\n\tmul.wide.s32 \t%rd{2}, %r{2}, 4;\n"
        "\tadd.s64 \t%rd{3}, %rd0, %rd{2};\n\tld.global.f32 \t%f{2}, [%rd{3}+{6}];\n"
        "\t.loc\t1 {6} 9, function_name $L__info_string0, inlined_at 1 {5} 5\n"
        "\tfma.rn.f32 \t%f{3}, %f{2}, 0f3F8CCCCD, %f{4};\n\tst.global.f32 \t[%rd{3}], %f{3};\n"
        "\tcvt.rzi.s32.f32 \t%r{3}, %f{3};\n\tsetp.lt.s32 \t%p{1}, %r{3}, %r{4};\n"
        "\t@%p{1} bra \t$L__BB{0}_{7};\n\n",
        number, block, 2 * block + 1, 2 * block + 2, random() % (2 * block + 1), random() % 500,
        4 * (random() % 64), random() % kBlocksPerKernel);
  }
  return text + "\tret;\n}\n";
}

std::string generate_module() {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): every run reads the same text
  std::string text = ".version 9.0\n.target sm_80\n.address_size 64\n";
  for (unsigned number = 0; number < kKernels; ++number) text += generate_kernel(number, random);
  return text +
         ".file 1 \"generated.cu\"\n.section .debug_str {\n$L__info_string0:\n.b8 102,0\n}\n";
}

template <typename Work>
void add_benchmark(const std::string& name, std::size_t bytes, const Work& work) {
  benchmark::RegisterBenchmark(name.c_str(), [bytes, work](benchmark::State& state) {
    while (state.KeepRunning()) work();
    state.counters["bytes"] = benchmark::Counter(static_cast<double>(bytes),
                                                 benchmark::Counter::kIsIterationInvariantRate);
  })->Unit(benchmark::kMillisecond);
}

// The time of parsing includes that of freeing the module.
void add_benchmarks(const std::string& name, const std::string& text) {
  const Module module = parse(text, name);
  add_benchmark("parse/" + name, text.size(), [=] { benchmark::DoNotOptimize(parse(text, name)); });
  add_benchmark("verify/" + name, text.size(), [=] { verify(module); });
  add_benchmark("print/" + name, text.size(), [=] { benchmark::DoNotOptimize(print(module)); });
}

}  // namespace
}  // namespace lanewise::ptx

int main(int count, char** arguments) {
  using namespace lanewise;
  benchmark::Initialize(&count, arguments);
  try {
    if (count == 1) ptx::add_benchmarks("generated", ptx::generate_module());
    for (int at = 1; at < count; ++at) ptx::add_benchmarks(arguments[at], read_file(arguments[at]));
    benchmark::RunSpecifiedBenchmarks();
  } catch (const InputError& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 2;
  }
}
