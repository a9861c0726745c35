// Runs passes without ptxas or the model.
#pragma once

#include "optimize/fuse/fuse.hpp"
#include "profile/profile.hpp"
#include "transform/rounding.hpp"

namespace lanewise::optimize::test {

// Tries every branch of the kernel, which takes a time of 1.
inline Fused fuse_with(ptx::Module& module, ptx::FunctionId id,
                       std::function<double(const ptx::Function&)> judge, unsigned trials = 100) {
  ptx::Function& kernel = module.functions[id];
  kernel = transform::with_explicit_rounding(module, id);
  Fused fused = fuse(module, kernel,
                     {.diverges = std::vector<bool>(kernel.blocks.size(), true),
                      .trials = trials,
                      .time = 1,
                      .judge = std::move(judge)});
  if (fused.kernel) kernel = *fused.kernel;
  return fused;
}

inline std::uint64_t diverged_though_marked(const ptx::Module& module,
                                            const std::vector<engine::FunctionCounts>& functions) {
  std::uint64_t total = 0;
  for (const engine::FunctionCounts& counts : functions) {
    profile::for_each_executed(module, counts, [&](auto& instruction, auto& ran, auto...) {
      total += instruction.has(ptx::Modifier::uni) ? ran.divergent : 0;
    });
  }
  return total;
}

}  // namespace lanewise::optimize::test
