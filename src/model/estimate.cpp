// Makes up the counts of a launch from the code alone, and prices those.
#include <algorithm>
#include <cmath>

#include "analysis/accesses.hpp"
#include "analysis/block_frequencies.hpp"
#include "analysis/divergence.hpp"
#include "graph/dominators.hpp"
#include "model/predict.hpp"
#include "profile/metrics.hpp"
#include "ptx/control_flow.hpp"
#include "ptx/predicates.hpp"

namespace lanewise::model {
namespace {

constexpr std::uint32_t kUsualBlock = 256;
constexpr std::uint32_t kBlocksPerSm = 64;
constexpr double kMostExecutions = 1e7;  // by one thread, so that the counts fit
// Neighbouring lanes often agree, so a warp at a divergent branch is as so many coins.
constexpr double kIndependentLanes = 8;
constexpr unsigned kIrregularSectors = 16;
constexpr unsigned kIrregularWays = 2;

ptx::Extent block_of(const ptx::Function& kernel) {
  if (kernel.required_threads) return *kernel.required_threads;
  const ptx::Extent most = kernel.max_threads.value_or(ptx::Extent{kUsualBlock, 1, 1});
  return {std::min(most[0] * most[1] * most[2], kUsualBlock), 1, 1};
}

void add_traffic(const analysis::Divergence& divergence, const ptx::Place& site,
                 engine::InstructionCounts& counts) {
  for (const analysis::Access& access : divergence.accesses(site)) {
    const analysis::AccessShape shape =
        classify(access, divergence.operand(site, *access.address), divergence.threads());
    if (shape.space == ptx::Space::shared) {
      counts.shared = {counts.warps,
                       counts.warps * (shape.wavefronts != 0 ? shape.wavefronts : kIrregularWays),
                       counts.warps * std::max(shape.ideal_wavefronts, 1U)};
    } else if (shape.space == ptx::Space::global || shape.space == ptx::Space::generic) {
      // A warp with fewer lanes wants fewer sectors.
      const double sectors = shape.sectors != 0 ? shape.sectors : kIrregularSectors;
      const auto passes = std::max<std::uint64_t>(sectors * counts.lanes / kWarpSize, counts.warps);
      counts.global = {counts.warps, passes, std::min(passes, counts.warps * access.bytes)};
    }
  }
}

// A warp runs a block if any of its lanes does.
std::vector<double> warp_frequencies(const ptx::Module& module, ptx::FunctionId id,
                                     const analysis::Divergence& divergence,
                                     const std::vector<double>& lanes) {
  const ptx::Function& function = module.functions[id];
  const graph::Graph edges = successors(module, function);
  const std::vector<graph::Node> dominators = graph::immediate_dominators(edges);
  std::vector<double> warps = lanes;
  for (const graph::Node block : graph::reverse_postorder(edges)) {
    const graph::Node above = dominators[block];
    if (above == graph::kNoNode || lanes[above] <= 0) continue;
    const std::vector<ptx::Instruction>& code = function.blocks[above].instructions;
    const bool diverges =
        !code.empty() && ptx::is_conditional_branch(code.back()) &&
        !divergence.is_uniform_branch({id, above, static_cast<std::uint32_t>(code.size() - 1)});
    const double share = lanes[block] / lanes[above];
    warps[block] =
        warps[above] * (diverges && share < 1 ? 1 - std::pow(1 - share, kIndependentLanes) : share);
  }
  return warps;
}

}  // namespace

Prediction estimate(const Device& device, const ptx::Module& module, ptx::FunctionId kernel) {
  const ptx::Extent block = block_of(module.functions[kernel]);
  profile::LaunchShape shape{.grid = {kBlocksPerSm * device.sm_count},
                             .block = {block[0], block[1], block[2]},
                             .launches = 1};
  shape.blocks = shape.grid.count();
  shape.threads = shape.blocks * shape.block.count();
  const double launched_warps = shape.blocks * std::ceil(shape.block.count() / double{kWarpSize});

  analysis::ModuleSsa ssa(module);
  const analysis::Divergence divergence(ssa, kernel, {block, analysis::Scope::interior});
  const auto frequencies = analysis::kernel_frequencies(ssa, divergence.functions());
  profile::KernelProfile counted{.name = module.functions[kernel].name, .shapes = {shape}};
  for (const ptx::FunctionId id : divergence.functions()) {
    const std::vector<double>& lanes = frequencies.at(id);
    const std::vector<double> warps = warp_frequencies(module, id, divergence, lanes);
    engine::FunctionCounts& function = counted.functions.emplace_back(engine::FunctionCounts{id});
    for (ptx::BlockId b = 0; b < lanes.size(); ++b) {
      engine::BlockCounts& counts = function.blocks.emplace_back();
      counts.lanes = std::min(lanes[b], kMostExecutions) * shape.threads;
      counts.warps = std::min<std::uint64_t>(
          std::ceil(std::min(warps[b], kMostExecutions) * launched_warps), counts.lanes);
      const std::vector<ptx::Instruction>& code = module.functions[id].blocks[b].instructions;
      counts.instructions.assign(code.size(), {counts.warps, counts.lanes});
      for (std::uint32_t i = 0; counts.warps != 0 && i < code.size(); ++i)
        add_traffic(divergence, {id, b, i}, counts.instructions[i]);
    }
  }
  Prediction prediction = predict(device, module, counted);
  prediction.validation.clear();
  prediction.notes = {"estimated from the code alone, for a made-up launch that fills the GPU"};
  return prediction;
}

}  // namespace lanewise::model
