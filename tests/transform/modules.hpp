// Small modules, and random ones held to what they computed before a rewrite.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <string>

#include "fuzz/kernels/random_kernel.hpp"
#include "ptx/parser.hpp"
#include "ptx/printer.hpp"
#include "transform/pass.hpp"

namespace lanewise::transform::test {

// The kernel `k` is the last function.
inline ptx::Module module_with(const std::string& body, const std::string& functions = "") {
  return ptx::parse(".version 8.0\n.target sm_80\n.address_size 64\n" + functions +
                        "\n.entry k() { .reg .b32 %a, %b; .reg .f32 %f; .reg .pred %p;\n" + body +
                        "}",
                    "k.ptx");
}

// Each followed by a space.
inline std::string mnemonics_of(const ptx::Function& function) {
  std::string text;
  for (const ptx::BasicBlock& block : function.blocks) {
    for (const ptx::Instruction& instruction : block.instructions)
      text += (instruction.guard ? "@" : "") + mnemonic(instruction) + ' ';
  }
  return text;
}

inline void expect_same_results(const std::function<void(ptx::Module&)>& rewrite) {
  for (const std::uint64_t seed : fuzz::seeds(100)) {
    const fuzz::RandomKernel kernel = fuzz::random_kernel(seed, {.twin_arms = seed % 2 == 0});
    const auto original = std::make_shared<ptx::Module>(ptx::parse(kernel.ptx, "fuzz.ptx"));
    ptx::Module module = *original;
    rewrite(module);
    for (const ptx::Function& function : module.functions) verify_rewrite("test", module, function);
    const std::string text = ptx::print(module);
    const fuzz::Outcome outcome =
        fuzz::run(kernel, std::make_shared<ptx::Module>(ptx::parse(text, "rewritten.ptx")));
    ASSERT_EQ(outcome.fault, "") << kernel.ptx << text;
    ASSERT_EQ(outcome.buffer, fuzz::run(kernel, original).buffer) << kernel.ptx << text;
  }
}

}  // namespace lanewise::transform::test
