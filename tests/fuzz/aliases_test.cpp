// The alias analysis against the addresses that random pointer code really makes.
#include "analysis/aliases.hpp"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cstring>
#include <random>

#include "fuzz/kernels/random_kernel.hpp"
#include "ptx/parser.hpp"

namespace lanewise::fuzz {
namespace {

using analysis::Between;

constexpr unsigned kThreads = 8;
constexpr unsigned kStatements = 24;
constexpr unsigned kPointers = 4;
// Pointers start in the middle of an object, and cannot move this far.
constexpr std::int64_t kReach = 4096;

struct Target {
  const char* name;
  const char* address;  // into %d
  analysis::Memories memory;
};

constexpr Target kTargets[] = {{"a", "cvta.shared.u64 %d, a;", analysis::kShared},
                               {"b", "cvta.shared.u64 %d, b;", analysis::kShared},
                               {"c", "cvta.shared.u64 %d, c;", analysis::kShared},
                               {"d", "cvta.shared.u64 %d, d;", analysis::kShared},
                               {"l", "cvta.local.u64 %d, l;", analysis::kLocal},
                               {"m", "cvta.local.u64 %d, m;", analysis::kLocal},
                               {"g", "cvta.global.u64 %d, g;", analysis::kGlobal},
                               {"out", "ld.param.u64 %d, [out];", analysis::kGlobal}};

// {0} is written, and {1} and {2} are read. %s0 and %s1 are addresses in shared memory.
constexpr const char* kSteps[] = {
    "mov.b64 {0}, {1};",
    "add.s64 {0}, {1}, 4;",
    "add.s64 {0}, {0}, -8;",
    "mad.wide.u32 {0}, %x, 4, {1};",
    "ld.local.u64 %d, [eight]; add.s64 {0}, %d, {1};",
    "ld.local.u64 %d, [eight]; shl.b64 %d, %d, 1; sub.s64 {0}, {1}, %d;",
    "and.b64 {0}, {1}, -16;",
    "xor.b64 {0}, {1}, 8;",
    "selp.b64 {0}, {1}, {2}, %q;",
    "max.u64 {0}, {1}, {2};",
    "@%q mov.b64 {0}, {1};",
    "st.local.u64 [spill], {1};",
    "ld.local.u64 {0}, [spill];",
    "ld.local.v2.u32 {{%r0, %r1}}, [spill]; mov.b64 {0}, {{%r0, %r1}};",
    "ld.local.u32 %d, [spill]; ld.local.u32 %e, [spill+4]; shl.b64 %e, %e, 32; or.b64 {0}, %d, %e;",
    "sub.s64 %d, {1}, {2}; add.s64 {0}, {2}, %d;",
    "sub.s64 %d, {1}, {2}; shr.s64 %d, %d, 2; mad.lo.s64 {0}, %d, 4, {2};",
    "add.s64 %d, {2}, {1}; sub.s64 {0}, %d, {2};",
    "mad.lo.s64 %d, {2}, -1, {1}; add.s64 {0}, {2}, %d;",
    "sub.s64 %d, {2}, {1}; neg.s64 %d, %d; add.s64 {0}, %d, {2};",
    "sub.s64 %d, {1}, {2}; selp.b64 %e, 1, 0, %q; mad.lo.s64 {0}, %d, %e, {2};",
    "mov.b64 {{%r0,%r1}},{1}; shfl.sync.bfly.b32 %r0,%r0,0,31,%all; mov.b64 {0},{{%r0,%r1}};",
    "call ({0}), pick, ({1}, {2});",
    "st.param.v2.b64 [two], {{{1}, {2}}}; call (one), second, (two); ld.param.b64 {0}, [one];",
    "mov.u64 %d, pick; call ({0}), %d, ({1}, {2}), picks;",
    "@%q mov.b64 %partly, {1}; @%q mov.b64 {0}, %partly;",
    "selp.b32 %s0, %s0, %s1, %q;",
    "st.local.u32 [narrow], %s1; ld.local.u32 %r0, [narrow]; selp.b32 %s0, %s0, %r0, %q;",
    "cvt.u64.u32 %d, %s0; cvta.shared.u64 {0}, %d;"};

constexpr const char* kStart = R"(.version 8.0
.target sm_80
.address_size 64
.global .align 16 .b8 g[8192]; .shared .align 16 .b8 a[8192], b[8192];
.extern .shared .align 16 .b8 c[], d[];
.func (.reg .b64 r) pick(.reg .b64 x, .reg .b64 y) {
  .reg .pred %p; setp.lt.u64 %p, x, y; selp.b64 r, x, y, %p; }
.func (.param .b64 r) second(.param .align 16 .b8 pair[16]) {
  .reg .b64 %d; ld.param.b64 %d, [pair+8]; st.param.b64 [r], %d; }
.entry fuzz(.param .u64 out, .param .u32 zero, .param .u32 unused) {
.reg .b64 %p<4>, %d, %e, %partly, %log; .reg .b32 %x, %r<2>, %s<2>, %all, %trips; .reg .pred %q, %never;
.local .align 16 .b8 l[8192], m[8192], spill[8], eight[8], narrow[4];
.param .align 16 .b8 two[16]; .param .b64 one;
picks: .callprototype (.reg .b64 _) _ (.reg .b64 _, .reg .b64 _);
mov.u32 %x, %ctaid.x; setp.ne.u32 %q, %x, 0; @%q ret;
mov.u32 %x, %tid.x; ld.param.u32 %r0, [zero]; setp.ne.u32 %never, %r0, 0;
ld.param.u64 %log, [out]; mad.wide.u32 %log, %x, 8, %log; st.local.u64 [eight], 8;
mov.u32 %s0, a+4096; mov.u32 %s1, b+4096;
)";

// A probe is a store that never runs, on a line of its own. Its address goes into the buffer, in
// the row after those of kTargets and of the earlier probes.
class PointerKernel {
 public:
  explicit PointerKernel(std::uint64_t seed) : random_(seed) {
    for (const Target& target : kTargets)
      log(target.address + std::string("add.s64 %d, %d, 4096;"));
    for (unsigned i = 0; i < kPointers; ++i) point(i);
    text += "st.local.u64 [spill], %p0;\n";
    for (unsigned i = 0; i < kStatements; ++i) {
      const unsigned form = random_() % 10;
      if (form == 0) {
        text += fmt::format("{} @%q bra L{};", condition(), i);
        steps();
        text += fmt::format("L{}:\n", i);
      } else if (form == 1) {
        text += fmt::format("mov.u32 %trips, %x; L{}:", i);
        steps();
        text +=
            fmt::format("add.u32 %trips, %trips, 4; setp.lt.u32 %q, %trips, 10; @%q bra L{};\n", i);
      } else if (form < 4) {
        point(random_() % kPointers);
      } else if (form < 7) {
        step();
      } else {
        probe();
        probe();
      }
    }
    text += "ret; }\n";
  }

  std::string text = kStart;
  unsigned rows = 0;

 private:
  std::string pointer() { return fmt::format("%p{}", random_() % kPointers); }
  std::string condition() {
    return fmt::format("and.b32 %r0, %x, {}; setp.eq.u32 %q, %r0, 0;", random_() % kThreads);
  }
  void log(const std::string& address) {
    text += fmt::format("{} st.global.u64 [%log+{}], %d;\n", address, 8 * kThreads * rows++);
  }
  void point(unsigned pointer) {
    text += fmt::format("{} add.s64 %p{}, %d, 4096;\n",
                        kTargets[random_() % std::size(kTargets)].address, pointer);
  }
  void step() {
    const std::array names{pointer(), pointer(), pointer()};
    text += condition() + "activemask.b32 %all;";
    text += fmt::format(fmt::runtime(kSteps[random_() % std::size(kSteps)]), names[0], names[1],
                        names[2]) +
            '\n';
  }
  void steps() {
    step();
    step();
  }
  void probe() {
    const std::string base = pointer();
    const unsigned offset = 4 * (random_() % 3);
    text += fmt::format("@%never st.u{} [{}+{}], 0;\n", random_() % 2 == 0 ? 32 : 64, base, offset);
    log(fmt::format("add.s64 %d, {}, {};", base, offset));
  }

  std::mt19937_64 random_;
};

struct Tally {
  std::uint64_t exact = 0;               // probes with known objects
  std::array<std::uint64_t, 4> apart{};  // pairs of probes, by Between
};

bool may_be_in(const analysis::Targets& targets, const Target& target) {
  const auto is_it = [&](const analysis::Object& object) {
    return (object.variable != nullptr ? object.variable->name : "out") == target.name;
  };
  return (targets.memories & target.memory) != 0 &&
         (targets.any_object || std::ranges::any_of(targets.objects, is_it));
}

// Empty if every claim holds.
std::string check(const PointerKernel& code, Tally& tally) {
  const auto module = std::make_shared<const ptx::Module>(ptx::parse(code.text, "fuzz.ptx"));
  const Outcome outcome = run({.grid = {64}, .block = {kThreads}}, module);
  if (!outcome.fault.empty()) return outcome.fault;
  std::vector<std::array<std::int64_t, kThreads>> addresses(code.rows);
  if (code.rows * sizeof(addresses[0]) > 4 * outcome.buffer.size())
    return "the buffer is too small";
  std::memcpy(addresses.data(), outcome.buffer.data(), code.rows * sizeof(addresses[0]));

  const ptx::FunctionId id = *find_function(*module, "fuzz");
  const ptx::Function& kernel = module->functions[id];
  analysis::ModuleSsa ssa(*module);
  const analysis::Aliases aliases(ssa, id);
  std::vector<std::pair<const analysis::Footprint*, std::uint32_t>> probes;
  for (ptx::BlockId block = 0; block < kernel.blocks.size(); ++block) {
    for (std::uint32_t i = 0; i < kernel.blocks[block].instructions.size(); ++i) {
      const ptx::Instruction& store = kernel.blocks[block].instructions[i];
      if (store.opcode == ptx::Opcode::st && store.guard)
        probes.emplace_back(aliases.at(block, i), store.line);
    }
  }
  const auto seen = std::span(addresses).subspan(std::size(kTargets));
  for (std::size_t i = 0; i < probes.size(); ++i) {
    const auto& [first, line] = probes[i];
    tally.exact += !first->targets.any_object;
    for (unsigned t = 0; t < kThreads; ++t) {
      const auto explains = [&](const Target& target) {
        return std::abs(seen[i][t] - addresses[&target - kTargets][t]) < kReach &&
               may_be_in(probes[i].first->targets, target);
      };
      if (std::ranges::none_of(kTargets, explains))
        return fmt::format("line {}, thread {}: not in {}", line, t,
                           to_string(first->targets, kernel));
    }
    for (std::size_t j = 0; j <= i; ++j) {
      const analysis::Footprint& second = *probes[j].first;
      for (const Between threads : {Between::any_threads, Between::one_thread, Between::columns}) {
        if (aliases.may_overlap(*first, second, threads)) continue;
        ++tally.apart[static_cast<int>(threads)];
        for (unsigned pair = 0; pair < kThreads * kThreads; ++pair) {
          const unsigned t = pair / kThreads;
          const unsigned u = pair % kThreads;
          const bool counts =
              threads == Between::any_threads || (t == u) == (threads == Between::one_thread);
          if (counts && seen[i][t] < seen[j][u] + second.bytes &&
              seen[j][u] < seen[i][t] + first->bytes)
            return fmt::format("lines {} and {} overlap in threads {} and {}", line,
                               probes[j].second, t, u);
        }
      }
    }
  }
  return "";
}

TEST(Aliases, HoldForTheAddressesThatOccur) {
  Tally tally;
  std::uint64_t kernels = 0;
  for (const std::uint64_t seed : seeds(300)) {
    const PointerKernel code(seed);
    ASSERT_EQ(check(code, tally), "") << "// seed " << seed << '\n' << code.text;
    ++kernels;
  }
  const auto [by_object, in_thread, unused, in_columns] = tally.apart;
  fmt::print(
      "{} kernels, {} addresses with known objects; pairs apart: {} in any threads, {} in one, {} "
      "in two lanes\n",
      kernels, tally.exact, by_object, in_thread, in_columns);
  EXPECT_GT(tally.exact, 5 * kernels) << "an analysis that claims nothing is sound too";
  EXPECT_GT(in_thread, by_object);
  EXPECT_GT(in_columns, by_object);
}

}  // namespace
}  // namespace lanewise::fuzz
