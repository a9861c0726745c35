#include "profile/summary.hpp"

#include <algorithm>
#include <map>

namespace lanewise::profile {
namespace {

class LineTable {
 public:
  void add(const ChargedLine& place, const ptx::Instruction& instruction,
           const engine::InstructionCounts& counts) {
    Entry& own = entry(place.line);
    own.metrics.add(instruction, counts);
    own.inclusive.add(instruction, counts);
    // A line may stand in a chain more than once, as a lambda called on its own line does.
    for (auto caller = place.callers.begin(); caller != place.callers.end(); ++caller) {
      if (*caller != place.line && std::find(place.callers.begin(), caller, *caller) == caller) {
        entry(*caller).inclusive.add(instruction, counts);
      }
    }
  }

  std::vector<LineSummary> lines() const {
    std::vector<LineSummary> lines;
    for (const auto& [file, entries] : files_) {
      for (const auto& [line, entry] : entries) {
        const bool calls = entry.inclusive.warp_instructions != entry.metrics.warp_instructions;
        lines.push_back(
            {{file, line}, entry.metrics, calls ? std::optional(entry.inclusive) : std::nullopt});
      }
    }
    return lines;
  }

 private:
  struct Entry {
    Metrics metrics;
    Metrics inclusive;
  };

  Entry& entry(const Location& where) { return files_[where.file][where.line]; }

  std::map<std::string, std::map<std::uint32_t, Entry>> files_;
};

}  // namespace

KernelSummary summarize(const Profile& profile, const KernelProfile& kernel,
                        const Attribution& attribution) {
  KernelSummary summary;
  LineTable table;
  for (const engine::FunctionCounts& function : kernel.functions) {
    const auto add = [&](const ptx::Instruction& instruction,
                         const engine::InstructionCounts& counts, auto block, auto index) {
      const ChargedLine& place = attribution.at({function.function, block, index});
      summary.metrics.add(instruction, counts);
      summary.mix[static_cast<std::size_t>(class_of(instruction))] += counts.warps;
      summary.has_line_information |= !place.in_ptx;
      table.add(place, instruction, counts);
    };
    for_each_executed(profile.module_of(kernel), function, add);
  }
  summary.lines = table.lines();
  return summary;
}

}  // namespace lanewise::profile
