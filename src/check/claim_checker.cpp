#include "check/claim_checker.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <optional>

namespace lanewise::check {
namespace {

using analysis::low_mask;
using analysis::ThreadId;
using analysis::Value;

// Compares what is left of two lanes' values without the constant strides. That tells a stride
// which is only known at run time, if the lanes are neighbours along it.
class Remainders {
 public:
  explicit Remainders(const Value& claim) : claim_(claim) {}

  bool agree(const ThreadId& first, const ThreadId& second, std::uint64_t difference) {
    difference &= low_mask(claim_.bits);
    std::optional<unsigned> along;
    for (unsigned d = 0; d < first.size(); ++d) {
      if (!claim_.has_runtime_stride(d) || first[d] == second[d]) continue;
      if (along || second[d] != first[d] + 1) return true;
      along = d;
    }
    if (!along) return difference == 0;
    if (!strides_[*along]) strides_[*along] = difference;
    return strides_[*along] == difference;
  }

 private:
  const Value& claim_;
  std::array<std::optional<std::uint64_t>, 3> strides_;
};

bool shows_base(const Value& claim, const ThreadId& thread) {
  return (claim.runtime_strides &
          ((thread[0] != 0) | (thread[1] != 0) << 1 | (thread[2] != 0) << 2)) == 0;
}

}  // namespace

class ClaimChecker::Follower final : public engine::BlockListener {
 public:
  explicit Follower(ClaimChecker& owner)
      : BlockListener(engine::events::kRegisters), owner_(owner) {}
  void on_register(const engine::RegisterEvent& event) override { owner_.check(event); }

 private:
  ClaimChecker& owner_;
};

std::unique_ptr<engine::BlockListener> ClaimChecker::on_block_start(std::uint64_t /*block*/) {
  return std::make_unique<Follower>(*this);
}

ClaimChecker::ClaimChecker(const ptx::Module& module, const analysis::Divergence& divergence,
                           engine::Dim3 block)
    : module_(module), row_length_(block.x), claims_(module.functions.size()) {
  for (std::uint64_t i = 0; i < block.count(); ++i) {
    threads_.push_back(analysis::thread_at(i, {block.x, block.y, block.z}));
  }
  for (const ptx::Place& site : divergence.sites()) {
    claims_[site.function].resize(module.functions[site.function].blocks.size());
    std::vector<Claim>& claims = claims_[site.function][site.block].emplace_back();
    const ptx::Instruction& instruction = ptx::instruction_at(module, site);
    for (const ptx::RegisterId reg : ptx::registers_read(instruction)) {
      claims.push_back({reg, false, divergence.read(site, reg)});
    }
    for (const ptx::RegisterId reg : ptx::registers_written(instruction)) {
      claims.push_back({reg, true, divergence.written(site, reg)});
    }
    std::erase_if(claims, [](const Claim& claim) {
      return claim.value.is_divergent() && claim.value.magnitude == claim.value.width;
    });
  }
}

bool ClaimChecker::holds(const Value& claim, const engine::RegisterEvent& event) const {
  if (!claim.is_reached()) return false;
  const ThreadId* threads = &threads_[event.warp * engine::kWarpSize];
  std::array<std::uint64_t, engine::kWarpSize> rest{};
  Remainders remainders(claim);
  const auto agree = [&](unsigned first, unsigned second) {
    return remainders.agree(threads[first], threads[second], rest[second] - rest[first]);
  };
  std::optional<unsigned> previous;
  for (engine::LaneMask lanes = event.lanes; lanes != 0; lanes &= lanes - 1) {
    const unsigned lane = std::countr_zero(lanes);
    if (event.values[lane] > low_mask(claim.magnitude)) return false;
    rest[lane] = event.values[lane] - analysis::offset_in(claim, threads[lane]);
    if ((rest[lane] & low_mask(claim.known)) != 0 && shows_base(claim, threads[lane])) return false;
    if (previous && !agree(*previous, lane)) return false;
    const bool has_lane_above = lane >= row_length_ && (event.lanes >> (lane - row_length_) & 1);
    if (has_lane_above && !agree(lane - row_length_, lane)) return false;
    previous = lane;
  }
  return true;
}

void ClaimChecker::check(const engine::RegisterEvent& event) {
  const auto& [function, block, instruction] = event.place;
  const auto& blocks = claims_[function];
  if (block >= blocks.size() || blocks[block].empty()) return;
  for (const Claim& claim : blocks[block][instruction]) {
    if (claim.reg != event.reg || claim.written != event.written) continue;
    if (!claim.value.is_divergent() && !std::has_single_bit(event.lanes)) {
      checked_.fetch_add(1, std::memory_order_relaxed);
    }
    if (holds(claim.value, event)) return;
    const std::scoped_lock lock(mutex_);
    std::string& message = violations_[event.place];
    if (message.empty()) message = describe(claim.value, event);
    return;
  }
}

std::string ClaimChecker::describe(const Value& claim, const engine::RegisterEvent& event) const {
  const ptx::Function& function = module_.functions[event.place.function];
  const ptx::Instruction& instruction = ptx::instruction_at(module_, event.place);
  std::string lanes;
  for (unsigned lane = 0; lane < engine::kWarpSize; ++lane) {
    lanes += event.lanes >> lane & 1 ? fmt::format(" {:x}", event.values[lane]) : " -";
  }
  return format_diagnostic(
      ptx::ptx_location(module_, function, instruction), "error",
      fmt::format(
          "the analysis claims that {} is '{}' and below 2^{} {} this instruction of {}, but "
          "warp {} has (in hex){}",
          function.registers[event.reg].name, to_string(claim), claim.magnitude,
          event.written ? "after" : "before", function.name, event.warp, lanes),
      "look for a data race or a shuffle from a missing lane; otherwise this is a bug in Lanewise");
}

std::vector<std::string> ClaimChecker::violations() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> messages;
  messages.reserve(violations_.size());
  for (const auto& [site, message] : violations_) messages.push_back(message);
  return messages;
}

}  // namespace lanewise::check
