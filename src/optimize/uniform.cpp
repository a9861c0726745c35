#include "optimize/uniform.hpp"

#include "analysis/divergence.hpp"
#include "optimize/order.hpp"
#include "optimize/pipeline.hpp"
#include "ptx/predicates.hpp"

namespace lanewise::optimize {

std::vector<bool> find_divergent_branches(const ptx::Module& module, ptx::FunctionId kernel) {
  analysis::ModuleSsa ssa(module);
  const analysis::Divergence divergence(ssa, kernel);
  std::vector<bool> diverges(module.functions[kernel].blocks.size());
  for (const ptx::Place& site : divergence.sites()) {
    if (site.function == kernel && ptx::is_conditional_branch(instruction_at(module, site)))
      diverges[site.block] = !divergence.is_uniform_branch(site);
  }
  return diverges;
}

unsigned mark_uniform(ptx::Function& kernel, const std::vector<bool>& diverges) {
  unsigned marked = 0;
  for (ptx::BlockId id = 0; id < kernel.blocks.size(); ++id) {
    if (diverges[id] || kernel.blocks[id].instructions.empty()) continue;
    ptx::Instruction& last = kernel.blocks[id].instructions.back();
    const bool takes_mark = last.opcode == ptx::Opcode::bra || last.opcode == ptx::Opcode::brx;
    if (!takes_mark || !ptx::is_conditional_branch(last) || last.has(ptx::Modifier::uni)) continue;
    last.modifiers.push_back(ptx::Modifier::uni);
    ++marked;
  }
  return marked;
}

std::optional<ptx::Function> run_uniform(const ptx::Module& module, ptx::FunctionId kernel,
                                         Pipeline& pipeline) {
  if (!pipeline.can_replay() && exchanges_between_lanes(module)) return std::nullopt;
  KernelResult& result = pipeline.result;
  ptx::Function marked = module.functions[kernel];
  result.uniform_branches = mark_uniform(marked, find_divergent_branches(module, kernel));
  if (result.uniform_branches == 0) return std::nullopt;
  result.uniform_speed_up = result.after->time_us / pipeline.time_of(marked);
  result.marked_uniform = true;
  pipeline.if_dropped([&result](const std::string&) {
    result.uniform_speed_up = 1;
    result.marked_uniform = false;
  });
  return marked;
}

}  // namespace lanewise::optimize
