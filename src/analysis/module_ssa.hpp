// The functions of a module in SSA form, and what the analyses share of each kernel. All is built
// when first asked for.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "analysis/ssa.hpp"
#include "ptx/module.hpp"

namespace lanewise::analysis {

class CallContexts;

// Not safe to use from several threads. The module must outlive it.
class ModuleSsa {
 public:
  explicit ModuleSsa(const ptx::Module& module)
      : module_(module), functions_(module.functions.size()) {}

  const ptx::Module& module() const { return module_; }

  // Throws the verifier's InputError for a faulty instruction. Unknown ones pass.
  const Ssa& function(ptx::FunctionId id);

  // Only the latest kernel's are kept, since each holds a copy of all that the kernel calls.
  std::shared_ptr<const CallContexts> contexts(ptx::FunctionId kernel);

  // The functions that a call can reach, declared ones too: the one that it names, or else those
  // of the right shape whose address is taken anywhere.
  std::vector<ptx::FunctionId> targets(const ptx::Instruction& call);

 private:
  const ptx::Module& module_;
  std::vector<std::unique_ptr<const Ssa>> functions_;
  std::shared_ptr<const CallContexts> contexts_;
  std::optional<std::vector<ptx::FunctionId>> address_taken_;
};

}  // namespace lanewise::analysis
