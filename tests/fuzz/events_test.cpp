// The counters of random kernels, worked out again from their events alone.
#include "engine/events.hpp"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <bit>
#include <map>
#include <random>
#include <set>

#include "analysis/wavefronts.hpp"
#include "fuzz/kernels/random_kernel.hpp"
#include "ptx/parser.hpp"

namespace lanewise::fuzz {
namespace {

using engine::AccessEvent;
using CountsByPlace = std::map<ptx::Place, engine::InstructionCounts>;

void add_request(engine::Traffic& traffic, std::uint64_t passes, std::uint64_t ideal) {
  ++traffic.requests;
  traffic.passes += passes;
  traffic.ideal_passes += std::min(passes, ideal);
}

class Recounter : public engine::BlockListener {
 public:
  explicit Recounter(CountsByPlace& counts)
      : BlockListener(engine::events::kRuns | engine::events::kAccesses), counts_(counts) {}

  void on_run(const engine::RunEvent& run) override {
    ptx::Place place = run.place;
    for (; place.instruction < run.place.instruction + run.instructions; ++place.instruction) {
      ++counts_[place].warps;
      counts_[place].lanes += std::popcount(run.lanes);
    }
  }

  void on_access(const AccessEvent& access) override {
    constexpr std::uint64_t kSectorBytes = 32;
    std::array<std::uint64_t, engine::kWarpSize> addresses{};
    std::set<std::uint64_t> sectors;
    for (const auto& [address, bytes, lane] : access.parts) {
      addresses[lane] = address;
      if (access.space == AccessEvent::Space::global) sectors.insert(address / kSectorBytes);
      // Local memory interleaves the lanes' words.
      for (unsigned byte = 0; access.space == AccessEvent::Space::local && byte < bytes; ++byte)
        sectors.insert(((address + byte) / 4 * engine::kWarpSize + lane) * 4 / kSectorBytes);
    }
    const std::uint64_t lanes = access.parts.size();
    engine::InstructionCounts& counts = counts_[access.place];
    if (access.space == AccessEvent::Space::global) {
      add_request(counts.global, sectors.size(), (lanes * access.bytes + 31) / kSectorBytes);
    } else if (access.space == AccessEvent::Space::local) {
      add_request(counts.local, sectors.size(), (access.bytes + 3) / 4 * ((lanes + 7) / 8));
    } else if (access.space == AccessEvent::Space::shared) {
      const analysis::Wavefronts wavefronts = analysis::count_wavefronts(
          addresses, access.lanes, access.bytes, access.kind == engine::AccessKind::load);
      add_request(counts.shared, wavefronts.count, wavefronts.ideal);
    }
  }

 private:
  CountsByPlace& counts_;
};

struct Recount : engine::Listener {
  std::unique_ptr<engine::BlockListener> on_block_start(std::uint64_t /*block*/) override {
    return std::make_unique<Recounter>(counts);
  }

  CountsByPlace counts;
};

// Guarded loads, and stores of zero, of every width and with irregular strides. The general kernels
// have few bank conflicts.
RandomKernel strided_kernel(std::uint64_t seed) {
  std::mt19937_64 random(seed);
  std::string text = R"(.version 8.0 .target sm_80 .address_size 64
    .shared .align 16 .b8 in_shared[4096]; .global .align 16 .b8 in_global[4096];
    .entry fuzz(.param .u64 buffer, .param .u32 a, .param .u32 b) {
    .reg .b32 %t, %i, %v<4>; .reg .b64 %at; .reg .pred %p; mov.u32 %t, %tid.x;
  )";
  constexpr std::array kTypes{".b8", ".b16", ".b32", ".v2.b32", ".v4.b32"};
  for (int access = 0; access < 12; ++access) {
    const std::array<std::uint64_t, 8> dice{random(), random(), random(), random(),
                                            random(), random(), random(), random()};
    const std::size_t width = dice[0] % kTypes.size();
    const char* const space = dice[1] % 3 == 0 ? "global" : "shared";
    const bool is_generic = dice[2] % 3 == 0;
    text += fmt::format(
        "shr.u32 %i, %t, {}; mad.lo.u32 %i, %i, {}, {}; and.b32 %i, %i, 255;\n"
        "{}.u64 %at, in_{}; mad.wide.u32 %at, %i, {}, %at;\n"
        "and.b32 %i, %t, {}; setp.eq.u32 %p, %i, 0;\n",
        dice[3] % 3, dice[4] % 35, dice[4] / 35 % 64,
        is_generic ? fmt::format("cvta.{}", space) : "mov", space, 1 << width,
        dice[5] % 2 == 0 ? 0 : dice[6] % 32);
    const std::string form = (is_generic ? "" : fmt::format(".{}", space)) + kTypes[width];
    const char* const data = width < 3 ? "%v0" : width == 3 ? "{%v0, %v1}" : "{%v0, %v1, %v2, %v3}";
    text += dice[7] % 2 == 0 ? fmt::format("@%p ld{} {}, [%at];\n", form, data)
                             : fmt::format("@%p st{} [%at], {};\n", form, data);
  }
  return {text + "ret; }\n", {2}, {static_cast<std::uint32_t>(1 + random() % 160)}};
}

TEST(Events, AddUpToTheCountersOfARunWithoutListeners) {
  const std::vector<engine::SimdTarget> targets = engine::simd_targets();
  std::array<std::uint64_t, 3> requests{};
  for (const std::uint64_t seed : seeds(180)) {
    const RandomKernel kernel = seed % 3 == 2
                                    ? strided_kernel(seed)
                                    : random_kernel(seed, {.many_accesses = seed % 3 == 0});
    const auto module = std::make_shared<const ptx::Module>(ptx::parse(kernel.ptx, "fuzz.ptx"));
    const engine::DecodeOptions decode{targets[seed / 3 % targets.size()], seed % 5 != 0};
    Recount recount;
    const Outcome heard = run(kernel, module, {.decode = decode, .listeners = {&recount}});
    const Outcome expected = run(kernel, module);
    ASSERT_EQ(heard.fault, "") << kernel.ptx;
    ASSERT_TRUE(heard.buffer == expected.buffer && heard.counts == expected.counts) << kernel.ptx;
    for (const engine::FunctionCounts& function : expected.counts) {
      for (ptx::Place at{function.function}; at.block < function.blocks.size(); ++at.block) {
        at.instruction = 0;
        for (engine::InstructionCounts counts : function.blocks[at.block].instructions) {
          counts.divergent = 0;
          ASSERT_TRUE(recount.counts[at] == counts)
              << "line " << ptx::instruction_at(*module, at).line << '\n'
              << kernel.ptx;
          requests[0] += counts.global.requests;
          requests[1] += counts.shared.requests;
          requests[2] += counts.local.requests;
          ++at.instruction;
        }
      }
    }
  }
  fmt::print("{} global, {} shared and {} local requests\n", requests[0], requests[1], requests[2]);
  EXPECT_GT(std::ranges::min(requests), 0);
}

}  // namespace
}  // namespace lanewise::fuzz
