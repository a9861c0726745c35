#include "findings/static_findings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "profile/metrics.hpp"
#include "support/kernel_filter.hpp"
#include "support/text.hpp"

namespace lanewise::findings {
namespace {

using analysis::Pattern;
using ptx::Space;

// The extra passes that a strided access is ranked by if its stride is unknown, and an irregular
// one.
constexpr double kWorstPasses = 28;
constexpr double kIrregularPasses = 1;

// The instructions of one line that break one rule.
struct Group {
  StaticFinding finding;  // worded for the weightiest
  double heaviest = -1;
  std::uint64_t executions = 0;
  std::uint64_t divergent = 0;
  engine::Traffic global;
  engine::Traffic shared;
};

std::string describe_stride(const AccessVerdict& access) {
  const analysis::AccessShape& shape = access.shape;
  if (shape.is_of_rows) {
    return fmt::format(
        "the matrix's rows have {} bytes, and are {} apart", access.bytes,
        shape.stride_bytes ? with_commas(*shape.stride_bytes) : "a run-time distance");
  }
  if (!shape.stride_bytes) return "lanes are a run-time distance apart";
  if (*shape.stride_bytes == 0 || std::abs(*shape.stride_bytes) == access.bytes) {
    return "the warp spans several rows";
  }
  return fmt::format("lanes are {} bytes apart", with_commas(std::abs(*shape.stride_bytes)));
}

class Finder {
 public:
  explicit Finder(const KernelVerdicts& verdicts) : verdicts_(verdicts) {}

  std::vector<StaticFinding> find() && {
    for (const Hazard& hazard : verdicts_.hazards) add_hazard(hazard);
    for (const Verdict& unknown : verdicts_.unknowns) add_unknown(unknown);
    for (const BranchVerdict& branch : verdicts_.branches) add_branch(branch);
    for (const AccessVerdict& access : verdicts_.accesses) add_access(access);
    std::vector<StaticFinding> findings;
    for (auto& [key, group] : groups_) {
      if (verdicts_.observed) compare_with_run(group);
      findings.push_back(std::move(group.finding));
    }
    std::ranges::stable_sort(findings, {}, [](const StaticFinding& finding) {
      const bool about_speed = finding.rule > Rule::unknown_code;
      return std::tuple(finding.level, about_speed, about_speed ? -finding.weight : 0);
    });
    return findings;
  }

 private:
  const ptx::Instruction& code(const Verdict& verdict) const {
    return ptx::instruction_at(*verdicts_.module, verdict.site);
  }

  void add(Rule rule, const Verdict& verdict, double cost, std::string message) {
    Group& group = groups_[{verdict.line.file, verdict.line.line, rule}];
    const double weight = cost * verdict.frequency;
    if (weight > group.heaviest) {
      group.heaviest = weight;
      group.finding = {rule, info(rule).level, verdict.line,        std::move(message),
                       "",   verdict.notes,    group.finding.weight};
    }
    group.finding.weight += weight;
    if (verdict.observed) {
      group.executions += verdict.observed->warps;
      group.divergent += verdict.observed->divergent;
      profile::add_traffic(group.global, verdict.observed->global);
      profile::add_traffic(group.shared, verdict.observed->shared);
    }
  }

  void add_hazard(const Hazard& hazard) {
    // An early return comes before all the rest of the kernel, and is told once.
    if (hazard.others_have_ended && !told_.emplace(hazard.choice, hazard.is_barrier).second) return;
    const std::string what = hazard.is_barrier ? "this barrier"
                                               : fmt::format("this {}, which expects all 32",
                                                             ptx::mnemonic(code(hazard)));
    add(hazard.is_barrier ? Rule::divergent_barrier : Rule::divergent_warp_operation, hazard, 1,
        fmt::format("some {} may {} {}", hazard.is_barrier ? "threads" : "lanes",
                    hazard.others_have_ended ? "return before" : "not reach", what));
  }

  void add_unknown(const Verdict& unknown) {
    const ptx::Instruction& instruction = code(unknown);
    const std::string what =
        instruction.opcode == ptx::Opcode::call
            ? fmt::format("the body of {} is not in this file",
                          plain_name(verdicts_.module->functions[instruction.operands[1].id].name))
            : fmt::format("the instruction {} is unknown", ptx::mnemonic(instruction));
    add(Rule::unknown_code, unknown, 1, what + ", so its results count as divergent");
  }

  void add_branch(const BranchVerdict& branch) {
    if (branch.kind == BranchKind::divergent) {
      add(Rule::divergent_branch, branch, 1, "this branch can split a warp");
    } else if (branch.kind == BranchKind::bounds) {
      add(Rule::bounds_check, branch, 1, "this branch can split the warps at an edge");
    } else if (branch.kind == BranchKind::block_shape) {
      add(Rule::block_shape, branch, 1,
          "this branch is uniform if the block's width is a multiple of 32");
    }
  }

  void add_access(const AccessVerdict& access) {
    const analysis::AccessShape& shape = access.shape;
    const std::string what = fmt::format("{} {}", ptx::name_of(shape.space), name_of(access.kind));
    if (shape.space == Space::local) return;
    if (shape.space == Space::constant) {
      if (shape.pattern == Pattern::broadcast) return;
      add(Rule::divergent_constant, access, kIrregularPasses,
          "lanes read different addresses of constant memory, which serves one at a time");
    } else if (shape.pattern == Pattern::irregular) {
      add(Rule::irregular_access, access, kIrregularPasses,
          fmt::format("the address of this {} has no fixed stride", what));
    } else if (shape.bank_ways > 1 && !shape.may_be_shared) {
      add(Rule::bank_conflict, access, shape.bank_ways - 1,
          fmt::format("{}-way bank conflict in this {}: {}", shape.bank_ways, what,
                      describe_stride(access)));
    } else if (shape.pattern == Pattern::strided && shape.space == Space::shared) {
      if (shape.stride_bytes) return;
      add(Rule::irregular_access, access, kIrregularPasses,
          fmt::format("this {} may have bank conflicts: {}", what, describe_stride(access)));
    } else if (shape.pattern == Pattern::strided) {
      std::string message = fmt::format("strided {}: {}", what, describe_stride(access));
      if (shape.sectors != 0) {
        message += fmt::format(", so a full warp touches {} sectors where {} would do",
                               shape.sectors, shape.ideal_sectors);
      }
      if (shape.may_be_shared && shape.bank_ways <= 1) {
        return add(Rule::irregular_access, access, kIrregularPasses,
                   message + ", unless it reaches shared memory");
      }
      if (shape.may_be_shared)
        message += fmt::format("; in shared memory it is a {}-way bank conflict", shape.bank_ways);
      add(Rule::uncoalesced_access, access,
          shape.sectors != 0 ? shape.sectors - shape.ideal_sectors : kWorstPasses, message);
    }
  }

  // What the run did not bear out is no longer worth a place in the list.
  static void compare_with_run(Group& group) {
    StaticFinding& finding = group.finding;
    const Rule rule = finding.rule;
    const bool in_shared_memory = group.shared.passes > group.global.passes;
    const engine::Traffic& traffic = in_shared_memory ? group.shared : group.global;
    if (rule <= Rule::unknown_code) return;
    if (group.executions == 0) {
      finding.observation = "never executed";
      finding.weight = 0;
    } else if (rule == Rule::divergent_branch || rule >= Rule::block_shape) {
      finding.weight = group.divergent;
      finding.observation = fmt::format("diverged in {} of {} ({})", with_commas(group.divergent),
                                        counted(group.executions, "execution"),
                                        percent(double(group.divergent) / group.executions));
    } else if (traffic.requests != 0) {
      finding.weight = double(traffic.passes) - traffic.ideal_passes;
      finding.observation = fmt::format("{:.1f} {} a request, where {:.1f} would do",
                                        double(traffic.passes) / traffic.requests,
                                        in_shared_memory ? "wavefronts" : "sectors",
                                        double(traffic.ideal_passes) / traffic.requests);
    } else {
      finding.weight = group.executions;
      finding.observation = "executed " + counted(group.executions, "time");
    }
    if (finding.weight <= 0) finding.level = Level::aside;
  }

  const KernelVerdicts& verdicts_;
  std::map<std::tuple<std::string, std::uint32_t, Rule>, Group> groups_;
  std::set<std::pair<ptx::Place, bool>> told_;
};

}  // namespace

std::string_view name_of(Level level) {
  constexpr std::string_view kNames[] = {"warning", "remark", "aside"};
  return kNames[static_cast<int>(level)];
}

std::vector<StaticFinding> find_problems(const KernelVerdicts& verdicts) {
  return Finder(verdicts).find();
}

}  // namespace lanewise::findings
