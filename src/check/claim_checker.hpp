// Holds what the static analysis claims about a kernel against every register that a launch reads
// and writes: strides, known low bits, ranges, and that code called unreachable does not run.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "analysis/divergence.hpp"
#include "engine/events.hpp"

namespace lanewise::check {

class ClaimChecker final : public engine::Listener {
 public:
  // For launches with blocks of this shape. The module must outlive the checker.
  ClaimChecker(const ptx::Module& module, const analysis::Divergence& divergence,
               engine::Dim3 block);

  // The kernel must have been decoded as observable.
  std::unique_ptr<engine::BlockListener> on_block_start(std::uint64_t block) override;

  // How often a uniform or affine claim was put to two lanes or more, since the last call.
  std::uint64_t take_claims_checked() { return checked_.exchange(0); }

  // A message for each instruction with a false claim.
  std::vector<std::string> violations() const;

 private:
  class Follower;
  struct Claim {
    ptx::RegisterId reg;
    bool written;
    analysis::Value value;
  };

  void check(const engine::RegisterEvent& event);
  bool holds(const analysis::Value& claim, const engine::RegisterEvent& event) const;
  std::string describe(const analysis::Value& claim, const engine::RegisterEvent& event) const;

  const ptx::Module& module_;
  unsigned row_length_;
  std::vector<analysis::ThreadId> threads_;
  std::vector<std::vector<std::vector<std::vector<Claim>>>>
      claims_;  // by function, block, instruction
  std::atomic<std::uint64_t> checked_ = 0;
  mutable std::mutex mutex_;
  std::map<ptx::Place, std::string> violations_;
};

}  // namespace lanewise::check
