// Termination: every backward jump has a counter that limits it, and a counter is only reset on a
// path that goes forward to its loop. A function calls only those before it, or itself with a depth
// that runs out.
#include "fuzz/kernels/random_kernel.hpp"

#include <fmt/core.h>

#include <random>
#include <utility>

#include "fuzz/kernels/snippets.hpp"

namespace lanewise::fuzz {
namespace {

constexpr unsigned kWordsPerThread = 2;
constexpr unsigned kWordsPerBlock = 4;  // a sum, a lock, and the count that it guards
constexpr unsigned kMaxNesting = 4;
constexpr engine::Dim3 kBlocks[] = {{32, 1, 1}, {32, 1, 1}, {64, 1, 1}, {40, 1, 1}, {16, 4, 1},
                                    {8, 2, 3},  {32, 2, 1}, {1, 32, 1}, {12, 5, 1}, {7, 1, 1}};
constexpr std::uint32_t kNumbers[] = {0,  1,  1,          2,          3,          4,      5,
                                      8,  15, 16,         31,         32,         33,     63,
                                      64, 96, 0x7FFFFFF0, 0xFFFFFFF0, 0xFFFFFFFF, 0x10000};
constexpr std::string_view kMasks[] = {"1",   "3",   "15", "31",     "63",      "32",
                                       "-32", "-16", "-4", "0xFFFF", "0x3FFFC", "0xFFFFFFFF"};
constexpr unsigned kShifts[] = {0, 1, 2, 4, 5, 5, 6, 16, 30, 31, 32};
constexpr std::string_view kComparisons[] = {"eq", "ne", "lt", "le", "gt", "ge"};
constexpr std::string_view kIds[] = {"%tid.x", "%tid.x", "%tid.x", "%tid.y", "%tid.z", "%laneid"};
constexpr std::string_view kUniformIds[] = {"%ctaid.x", "%ntid.x", "%ntid.y", "%nctaid.x"};

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : random_(seed) {}

  unsigned below(std::size_t limit) { return random_() % limit; }
  bool one_in(unsigned chances) { return below(chances) == 0; }
  template <typename List>
  auto pick(const List& list) {
    return list[below(std::size(list))];
  }

 private:
  std::mt19937_64 random_;
};

// What one module may contain. Few features at a time leave more values uniform.
struct Features {
  bool jumps;
  bool returns;
  bool unspecified;
  bool locks;
  std::string_view stray_barrier;  // for any place at all; then there is no other kind
  bool whole_warps;
  unsigned divergent_conditions;  // in eight
  unsigned functions;
  bool twins;
  bool accesses;
};

// Writes the body of one function. Registers come in three tiers, of which the first is mostly
// uniform and the second mostly affine, since an instruction reads no tier above the one it writes.
class BodyWriter {
 public:
  // `callable` functions come before this one.
  BodyWriter(Dice& dice, const Features& features, unsigned callable, bool is_kernel)
      : dice_(dice), features_(features), callable_(callable), is_kernel_(is_kernel) {}

  std::string write(std::string_view prologue, unsigned statements) {
    for (budget_ = statements; budget_ > 0;) statement(0);
    for (const std::string& label : pending_) place(label);
    for (unsigned i = 0; i < 9; ++i) emit(fmt::format("mad.lo.u32 %sum, %sum, 31, %r{};", i));
    emit(is_kernel_ ? "st.global.u32 [%out], %sum;" : "red.global.add.u32 [%out], %sum;");
    leave();
    const std::string body = std::exchange(text_, "");

    text_ = fmt::format(
        "  .reg .b32 %r<9>, %t, %n, %sum, %thread, %depth, %count<{0}>, %fresh<{0}>;\n"
        "  .reg .b64 %w<3>, %a, %a2, %out, %block, %pointer;\n"
        "  .reg .pred %p<3>, %c;\n  .reg .f32 %f;\n  .local .align 16 .b8 stack[16];\n",
        names_ + 1);
    emit(prologue);
    initialize();
    return text_ + body;
  }

 private:
  struct Loop {
    std::string next;
    std::string end;
  };

  void initialize() {
    emit("mov.u32 %sum, 0; mov.u32 %r2, $i; mov.u32 %r3, $x; mov.u32 %r4, %tid.x;");
    emit(
        "add.u32 %r5, %r4, %r0; mul.lo.u32 %r6, %r3, %r4; mov.u32 %r7, $i; xor.b32 %r8, %r5, %r3;");
    for (tier_ = 0; tier_ < 3; ++tier_) emit("cvt.s64.s32 $D, $r; setp.$c.$t $p, $r, $i;");
    emit("st.local.v4.u32 [stack], {%r0, %r4, %r6, %r1}; cvta.global.u64 %pointer, table;");
    for (const unsigned counter : counters_) emit(fmt::format("mov.u32 %count{}, 0;", counter));
  }

  unsigned tier_to_read() { return dice_.one_in(3) ? dice_.below(tier_ + 1) : tier_; }
  std::string word(unsigned tier) { return fmt::format("%r{}", 3 * tier + dice_.below(3)); }

  std::string fill(char letter) {
    switch (letter) {
      case 'd': return word(tier_);
      case 'r': return word(tier_to_read());
      case 's': return fill(dice_.one_in(3) ? 'i' : 'r');
      case 'u': return word(0);
      case 'D': return fmt::format("%w{}", tier_);
      case 'S': return fmt::format("%w{}", tier_to_read());
      case 'p': return fmt::format("%p{}", tier_);
      case 'q': return fmt::format("%p{}", tier_to_read());
      case 'i': return std::to_string(static_cast<std::int32_t>(dice_.pick(kNumbers)));
      case 'k': return std::to_string(dice_.pick(kShifts));
      case 'm': return std::string(dice_.pick(kMasks));
      case 't': return dice_.one_in(2) ? "u32" : "s32";
      case 'c': return std::string(dice_.pick(kComparisons));
      case 'x': return std::string(dice_.pick(kIds));
      default: return std::string(dice_.pick(kUniformIds));
    }
  }

  // Now and then in a twin, does something with other dice, so that the twin's own stay in step.
  template <typename Action>
  void sometimes(unsigned chances, Action action) {
    if (!noise_ || !noise_->one_in(chances)) return;
    Dice noise = *std::exchange(noise_, std::nullopt);
    std::swap(dice_, noise);
    action();
    std::swap(dice_, noise);
    noise_ = noise;
  }

  std::string fill_with_noise(char letter) {
    std::string text = fill(letter);
    sometimes(5, [&] { text = fill(letter); });
    return text;
  }

  void emit(std::string_view snippet) {
    text_ += "  ";
    for (std::size_t i = 0; i < snippet.size(); ++i) {
      text_ += snippet[i] == '$' ? fill_with_noise(snippet[++i]) : std::string(1, snippet[i]);
      if (snippet[i] == ';' && i + 1 < snippet.size()) text_ += "\n ";
    }
    text_ += '\n';
  }

  std::string new_label() { return fmt::format("L{}", names_++); }
  void place(const std::string& label) { text_ += label + ":\n"; }
  void jump(const std::string& label) { emit(fmt::format("bra {};", label)); }

  void choose_tier_for_condition() {
    tier_ = dice_.below(8) < features_.divergent_conditions ? 1 + dice_.below(2) : 0;
  }
  void guard() {
    choose_tier_for_condition();
    emit(dice_.pick(kConditions));
    text_ += dice_.one_in(2) ? "  @%c" : "  @!%c";
  }
  void jump_maybe(const std::string& label) {
    guard();
    jump(label);
  }

  unsigned new_counter() { return counters_.emplace_back(names_++); }

  // Leaves in %c whether to go round again.
  void count_trip(unsigned counter) {
    choose_tier_for_condition();
    emit(fmt::format("add.u32 %count{0}, %count{0}, 1; and.b32 %t, $r, 3;", counter));
    emit(fmt::format("setp.le.u32 %c, %count{}, {};", counter, dice_.one_in(3) ? "2" : "%t"));
    if (dice_.one_in(2)) emit(fmt::format("add.u32 $u, $u, %count{};", counter));
  }

  void leave() {
    tier_ = dice_.below(3);
    emit(is_kernel_ ? "ret;" : "st.param.b32 [result], $r; ret;");
  }

  void statements(unsigned depth) {
    for (unsigned count = 1 + dice_.below(3); count > 0; --count) statement(depth);
  }

  void statement(unsigned depth) {
    sometimes(8, [&] { statement(depth); });
    --budget_;
    if (features_.twins && depth < 2 && budget_ > 0 && dice_.one_in(6)) return twins(depth + 1);
    if (features_.accesses && dice_.one_in(3)) return access();
    if (features_.twins && dice_.one_in(8)) return emit(dice_.pick(kUnrounded));
    if (!pending_.empty() && dice_.one_in(4)) {
      std::swap(pending_[dice_.below(pending_.size())], pending_.back());
      place(pending_.back());
      pending_.pop_back();
    }
    if (features_.jumps && dice_.one_in(6)) place(placed_.emplace_back(new_label()));
    const bool may_nest = depth < kMaxNesting && budget_ > 0;
    const unsigned choice = dice_.below(24);
    tier_ = dice_.below(5) / 2;
    if (choice < 3 && may_nest) return conditional(depth + 1);
    if (choice < 5 && may_nest) return loop(depth + 1);
    if (choice == 5 && may_nest && dice_.one_in(2)) return multiway(depth + 1);
    if (choice == 6 || choice == 7) return escape();
    if (choice == 8 && callable_ > 0) return call();
    if (choice == 9 || choice == 10) return cooperate(depth);
    if (choice == 11 || choice == 12) {
      emit(kOffset);
      return emit(dice_.pick(kMemory));
    }
    compute();
  }

  void access() {
    tier_ = dice_.below(3);
    if (dice_.one_in(2)) return emit(dice_.pick(kNeighbours));
    emit(kOffset);
    emit(dice_.pick(kMemory));
  }

  void compute() {
    const unsigned tier = tier_;
    if (tier == 1 && dice_.one_in(3)) return emit(dice_.pick(kThreadIds));
    if (dice_.one_in(8)) guard();
    tier_ = tier;
    emit(dice_.one_in(2) ? dice_.pick(kLinear) : dice_.pick(kNonlinear));
  }

  void conditional(unsigned depth) {
    const std::string otherwise = new_label();
    const std::string end = new_label();
    // A register of its own, which a jump into an arm can leave unwritten.
    const bool fresh = features_.unspecified || !features_.jumps;
    const std::string name = fresh ? fmt::format("%fresh{}", names_++) : "%r7";
    jump_maybe(otherwise);
    emit(fmt::format("mov.u32 {}, $u;", name));
    statements(depth);
    jump(end);
    place(otherwise);
    emit(fmt::format("mov.u32 {}, $i;", name));
    if (dice_.one_in(2)) statements(depth);
    place(end);
    emit(fmt::format("xor.b32 %sum, %sum, {};", name));
  }

  // An if with an else, an else-if chain or a table, with or without a last case.
  void twins(unsigned depth) {
    std::vector<std::string> arms(dice_.one_in(3) ? 3 : 2);
    for (std::string& arm : arms) arm = new_label();
    const std::string end = new_label();
    const bool is_table = dice_.one_in(6);
    const bool has_else = !dice_.one_in(4);
    if (is_table) {
      const std::string table = new_label();
      emit(fmt::format("{}: .branchtargets {}, {}, {}, {};", table, arms[0], arms[1], arms.back(),
                       has_else ? arms[0] : end));
      emit(fmt::format("and.b32 %t, %r8, 3; brx.idx %t, {};", table));
    }
    const std::optional<Dice> outer_noise = noise_;
    const Dice common(dice_.below(1U << 30));
    for (std::size_t i = 0; i < arms.size(); ++i) {
      const bool is_last = i + 1 == arms.size();
      place(arms[i]);
      if (!is_table && !(is_last && has_else)) {
        do {
          jump_maybe(is_last ? end : arms[i + 1]);
        } while (dice_.one_in(5));
      }
      noise_.emplace(dice_.below(1U << 30) + names_);
      const Dice own = std::exchange(dice_, common);
      statements(depth);
      statements(depth);
      dice_ = own;
      noise_ = outer_noise;
      jump(end);
    }
    place(end);
  }

  void loop(unsigned depth) {
    const unsigned counter = new_counter();
    const std::string head = placed_.emplace_back(new_label());
    const Loop labels = loops_.emplace_back(Loop{new_label(), new_label()});
    const bool tests_first = dice_.one_in(2);
    emit(fmt::format("mov.u32 %count{}, 0;", counter));
    place(head);
    if (tests_first) {
      count_trip(counter);
      emit(fmt::format("@!%c bra {};", labels.end));
      if (dice_.one_in(2)) loops_.back().next = head;
    }
    statements(depth);
    place(labels.next);
    if (!tests_first) count_trip(counter);
    emit(fmt::format("{}bra {};", tests_first ? "" : "@%c ", head));
    place(labels.end);
    emit(fmt::format("add.u32 %sum, %sum, %count{};", counter));
    loops_.pop_back();
  }

  void multiway(unsigned depth) {
    const std::array arms{new_label(), new_label(), new_label()};
    const std::string table = new_label();
    const std::string end = new_label();
    choose_tier_for_condition();
    emit(fmt::format("{}: .branchtargets {}, {}, {}, {};", table, arms[0], arms[1], arms[2], end));
    emit(fmt::format("and.b32 %t, $r, 3; brx.idx %t, {};", table));
    for (const std::string& arm : arms) {
      place(arm);
      statement(depth);
      if (!dice_.one_in(3)) jump(end);
    }
    place(end);
  }

  void escape() {
    if (!loops_.empty() && !dice_.one_in(3)) {
      const Loop target = dice_.pick(loops_);
      return jump_maybe(dice_.one_in(2) ? target.next : target.end);
    }
    if (features_.returns && dice_.one_in(3)) return return_early();
    if (!features_.jumps) return compute();
    if (placed_.empty() || dice_.one_in(2)) return jump_maybe(pending_.emplace_back(new_label()));
    count_trip(new_counter());
    emit(fmt::format("@%c bra {};", dice_.pick(placed_)));
  }

  void return_early() {
    if (dice_.one_in(is_kernel_ ? 2 : 4)) {
      guard();
      return emit(is_kernel_ && dice_.one_in(2) ? "ret;" : "exit;");
    }
    const std::string stay = new_label();
    jump_maybe(stay);
    if (dice_.one_in(2)) emit("st.global.u32 [%out+4], %sum;");
    leave();
    place(stay);
  }

  void call() {
    const bool recursive = !is_kernel_ && dice_.one_in(3);
    const bool indirect = !recursive && dice_.one_in(4);
    const std::string callee = fmt::format("f{}", recursive ? callable_ : dice_.below(callable_));
    const std::string skip = new_label();
    if (recursive) emit(fmt::format("setp.eq.u32 %c, %depth, 0; @%c bra {};", skip));
    emit("{ .param .b32 x, y, depth, value; .param .b64 out, block;");
    emit("st.param.b32 [x], $r; st.param.b32 [y], $u; st.param.b64 [out], %out;");
    emit(fmt::format("st.param.b64 [block], %block; st.param.b32 [depth], {};", int{!recursive}));
    if (indirect) {
      emit(fmt::format("mov.u64 %a, {}; mov.u64 %a2, f0; selp.b64 %a, %a, %a2, $q;", callee));
      emit(
          "shape: .callprototype (.param .b32 _) _ (.param .b32 _, .param .b32 _, .param .b32 _, "
          ".param .b64 _, .param .b64 _);");
    }
    emit(fmt::format("call (value), {}, (x, y, depth, out, block){};", indirect ? "%a" : callee,
                     indirect ? ", shape" : ""));
    emit("ld.param.b32 $d, [value]; }");
    place(skip);
  }

  void cooperate(unsigned depth) {
    if (features_.locks && dice_.one_in(2)) return count_under_lock();
    if (!features_.stray_barrier.empty()) {
      if (dice_.one_in(4)) guard();
      return emit(features_.stray_barrier);
    }
    const bool all_are_here = is_kernel_ && depth == 0 && !features_.jumps && !features_.returns;
    tier_ = 1 + dice_.below(2);
    if (all_are_here && features_.whole_warps && !dice_.one_in(3)) {
      return emit(dice_.pick(kWarpOperations));
    }
    if (all_are_here) return emit(dice_.pick(kBarriers));
    if (features_.unspecified) return emit(dice_.pick(kActiveLanes));
    compute();
  }

  void count_under_lock() {
    const std::string retry = new_label();
    place(retry);
    emit("atom.acquire.gpu.global.cas.b32 %t, [%block+4], 0, 1; setp.ne.u32 %c, %t, 0;");
    emit(fmt::format("@%c bra {};", retry));
    emit("ld.global.u32 %t, [%block+8]; add.u32 $u, %t, 0; add.u32 %t, %t, 1;");
    emit("st.global.u32 [%block+8], %t; atom.release.gpu.global.exch.b32 %t, [%block+4], 0;");
  }

  Dice& dice_;
  std::optional<Dice> noise_;
  const Features& features_;
  unsigned callable_;
  bool is_kernel_;
  std::string text_;
  std::int64_t budget_ = 0;
  unsigned tier_ = 0;
  unsigned names_ = 0;
  std::vector<unsigned> counters_;
  std::vector<Loop> loops_;
  std::vector<std::string> pending_;  // labels that were jumped to, and are still to be placed
  std::vector<std::string> placed_;
};

Features choose_features(Dice& dice, const KernelOptions& options, const engine::Dim3& block) {
  constexpr std::string_view kStray[] = {"", "", "", "bar.warp.sync -1;", "barrier.sync 0;"};
  const bool unspecified = options.unspecified_results;
  return {.jumps = dice.one_in(2),
          .returns = dice.one_in(3),
          .unspecified = unspecified,
          .locks = unspecified && dice.one_in(8),
          .stray_barrier = unspecified ? dice.pick(kStray) : "",
          .whole_warps = block.count() % 32 == 0,
          .divergent_conditions = (options.twin_arms ? 4 : 1) + dice.below(4),
          .functions = dice.one_in(3) ? 1 + dice.below(2) : 0,
          .twins = options.twin_arms,
          .accesses = options.many_accesses};
}

constexpr std::string_view kFunctionPrologue =
    "ld.param.b32 %r0, [first]; ld.param.b32 %r1, [second]; ld.param.b32 %depth, [levels]; "
    "ld.param.b64 %out, [own]; ld.param.b64 %block, [common];";

std::string kernel_prologue(const engine::Dim3& block) {
  return fmt::format(
      "ld.param.u32 %r0, [first]; ld.param.u32 %r1, [second]; ld.param.u64 %a, [buffer]; "
      "cvta.to.global.u64 %a, %a; mov.u32 %t, %ctaid.x; mad.wide.u32 %block, %t, {}, %a; "
      "mov.u32 %n, %tid.z; mov.u32 %t, %tid.y; mad.lo.u32 %n, %n, {}, %t; mov.u32 %t, %tid.x; "
      "mad.lo.u32 %thread, %n, {}, %t; mad.wide.u32 %a, %thread, {}, %block; add.u64 %out, %a, {};",
      4 * (kWordsPerBlock + kWordsPerThread * block.count()), block.y, block.x, 4 * kWordsPerThread,
      4 * kWordsPerBlock);
}

}  // namespace

std::size_t RandomKernel::buffer_words() const {
  return grid.count() * (kWordsPerBlock + kWordsPerThread * block.count());
}

RandomKernel random_kernel(std::uint64_t seed, const KernelOptions& options) {
  Dice dice(seed);
  RandomKernel kernel{.grid = {2, 1, 1},
                      .block = dice.pick(kBlocks),
                      .scalars = {dice.pick(kNumbers), dice.pick(kNumbers) + dice.below(4)}};
  const Features features = choose_features(dice, options, kernel.block);
  kernel.ptx = fmt::format(
      "// Random kernel {}: grid {}, block {},{},{}, arguments ({} zero words, {}, {})\n"
      ".version 8.0\n.target sm_80\n.address_size 64\n\n"
      ".global .align 4 .u32 table[4] = {{3, 0x8000FF21, 32, 6}};\n"
      ".const .align 4 .u32 constants[4] = {{1, 64, 0xFFFFFFFE, 7}};\n"
      ".shared .align 4 .u32 tile[{}];\n",
      seed, kernel.grid.x, kernel.block.x, kernel.block.y, kernel.block.z, kernel.buffer_words(),
      kernel.scalars[0], kernel.scalars[1], kernel.block.count());
  for (unsigned i = 0; i < features.functions; ++i) {
    kernel.ptx += fmt::format(
        "\n.func (.param .b32 result) f{}(.param .b32 first, .param .b32 second, .param .b32 "
        "levels,\n    .param .b64 own, .param .b64 common) {{\n{}}}\n",
        i,
        BodyWriter(dice, features, i, false).write(kFunctionPrologue, 1 + options.statements / 3));
  }
  kernel.ptx += fmt::format(
      "\n.visible .entry fuzz(.param .u64 buffer, .param .u32 first, .param .u32 second) "
      "{{\n{}}}\n",
      BodyWriter(dice, features, features.functions, true)
          .write(kernel_prologue(kernel.block), options.statements));
  return kernel;
}

}  // namespace lanewise::fuzz
