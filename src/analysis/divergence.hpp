// Which values and branches of a kernel are the same in all lanes of a warp, after Coutinho et al.,
// "Divergence Analysis and Optimizations", PACT 2011. docs/analyze.md says what is assumed.
//
// A claim is about the lanes that execute one instruction together, so it belongs to a place and
// not to a register: a loop's counter can be uniform inside the loop and divergent after it. For a
// function that is called from several places, it holds at all of them.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "analysis/cause.hpp"
#include "analysis/module_ssa.hpp"
#include "analysis/thread_groups.hpp"
#include "analysis/value.hpp"

namespace lanewise::analysis {

struct DivergenceOptions {
  std::optional<ptx::Extent> block;  // the kernel's .reqntid goes before it
  Scope scope = Scope::warp;
  bool sync_dependence = true;  // off is unsound, and serves to show that a check can fail
};

// A divergent choice that keeps some lanes from an instruction.
struct Absence {
  Site choice;              // a branch, or what computes a guard or the target of a call
  bool have_ended = false;  // the other lanes have left the kernel
  Explanation explanation;
};

class Solver;

class Divergence {
 public:
  // Throws InputError for a faulty instruction in the kernel or in what it calls.
  Divergence(ModuleSsa& module, ptx::FunctionId kernel, const DivergenceOptions& options = {});
  Divergence(Divergence&&) noexcept;
  ~Divergence();

  const ThreadGroups& threads() const;

  // The kernel, then the defined functions that it can call.
  const std::vector<ptx::FunctionId>& functions() const { return functions_; }

  // The instructions of those functions, but for unreachable ones and a kernel's bare returns.
  std::vector<Site> sites() const;

  // These are unreached where no execution gets, and at any other site than the above.
  Value read(const Site& site, ptx::RegisterId reg) const;
  Value written(const Site& site, ptx::RegisterId reg) const;  // in the lanes whose guard holds
  Value operand(const Site& site, const ptx::Operand& operand) const;  // or the address in it

  // For a conditional branch.
  bool is_uniform_branch(const Site& site) const;

  // Why a branch is divergent, or an operand not uniform.
  Explanation explain_branch(const Site& site) const;
  Explanation explain_operand(const Site& site, const ptx::Operand& operand) const;

  // None if all of the lanes execute the instruction whenever one does.
  std::optional<Absence> absence(const Site& site) const;

 private:
  template <typename Visit>
  void for_each_frame(const Site& site, const Visit& visit) const;

  std::unique_ptr<const Solver> solver_;
  std::vector<ptx::FunctionId> functions_;
  std::map<ptx::FunctionId, std::vector<std::uint32_t>> frames_;
};

}  // namespace lanewise::analysis
