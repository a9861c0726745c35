#include "model/caveats.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "profile/attribution.hpp"
#include "ptx/predicates.hpp"
#include "support/text.hpp"

namespace lanewise::model {
namespace {

constexpr double kLeastMachineShare = 0.1;  // of the PTX instructions; ptxas seldom removes more
constexpr double kNotableShare = 0.1;

struct Survey {
  double instructions = 0;
  double sectors = 0;
  double untraced_sectors = 0;
  std::set<std::string> unpriced;
};

Survey survey(const Subject& subject) {
  Survey found;
  for (const engine::FunctionCounts& function : subject.kernel.functions) {
    profile::for_each_executed(
        subject.module, function,
        [&](const ptx::Instruction& instruction, const engine::InstructionCounts& counts,
            ptx::BlockId block, std::uint32_t index) {
          found.instructions += counts.warps;
          found.sectors += counts.global.passes;
          const auto saw_it = [&](const profile::LaunchSample& sample) {
            return find_site(&sample, ptx::Place{function.function, block, index}) != nullptr;
          };
          if (counts.global.passes != 0 && std::ranges::none_of(subject.kernel.samples, saw_it))
            found.untraced_sectors += counts.global.passes;
          if (instruction.opcode == ptx::Opcode::nanosleep) found.unpriced.insert("nanosleep");
          const ptx::FunctionId callee = ptx::direct_callee(instruction);
          if (callee != ptx::kNone && !subject.module.functions[callee].is_defined())
            found.unpriced.insert(subject.module.functions[callee].name);
        });
  }
  return found;
}

}  // namespace

void add_caveats(const Subject& subject, Prediction& prediction) {
  const profile::KernelProfile& kernel = subject.kernel;
  std::vector<std::string>& notes = prediction.notes;
  for (const profile::LaunchSample& sample : kernel.samples) {
    if (sample.blocks_run >= sample.shape.blocks) continue;
    prediction.sampled_share = static_cast<double>(sample.blocks_run) / sample.shape.blocks;
    notes.push_back(
        fmt::format("sampled: nothing reads the launch's output, so {} of its {} blocks were "
                    "counted and scaled up",
                    with_commas(sample.blocks_run), with_commas(sample.shape.blocks)));
  }
  const Survey found = survey(subject);
  if (kernel.samples.empty()) {
    notes.emplace_back("no launch was traced, so no data is taken to be reused in a cache");
  } else if (found.untraced_sectors > kNotableShare * found.sectors) {
    notes.push_back(
        fmt::format("{} of the global traffic is from code that no traced block reached, so its "
                    "use of the caches is a guess",
                    percent(found.untraced_sectors / found.sectors)));
  }
  if (!found.unpriced.empty()) {
    notes.push_back(
        fmt::format("the time inside {} is not included",
                    join(std::vector(found.unpriced.begin(), found.unpriced.end()), ", ")));
  }
  if (kernel.totals.faulted_launches != 0) {
    notes.push_back(counted(kernel.totals.faulted_launches, "launch", "launches") +
                    " stopped at a fault, and only the work before it is priced");
  }
  if (subject.module.debug) {
    notes.emplace_back(
        "the program was built with -G; this is the price of its unoptimised PTX, and of neither a "
        "debug nor a release build");
  } else if (prediction.machine_instructions < kLeastMachineShare * found.instructions) {
    notes.emplace_back(
        "the machine code runs under a tenth as many instructions as the PTX: ptxas has removed "
        "the rest, or this prediction is too low");
  }
}

}  // namespace lanewise::model
