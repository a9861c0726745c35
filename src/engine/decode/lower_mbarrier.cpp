// Lowering of mbarrier. The object's 64 bits are opaque, so they hold its counts, and each
// operation is an atomic on them. A wait is a load, which yields as any polling does.
#include <bit>

#include "engine/decode/lower.hpp"
#include "engine/run/reports.hpp"
#include "engine/run/services.hpp"

namespace lanewise::engine {
namespace {

using ptx::Modifier;
using ptx::Type;

constexpr unsigned kCountBits = 20;
constexpr std::uint64_t kCountMask = (1 << kCountBits) - 1;

struct Barrier {
  std::uint64_t phase : 1;
  std::uint64_t pending : kCountBits;
  std::uint64_t expected : kCountBits;
  std::uint64_t transactions : 63 - 2 * kCountBits;  // in two's complement
};

std::uint64_t initialize(std::uint64_t /*old*/, std::uint64_t count, std::uint64_t /*unused*/) {
  return std::bit_cast<std::uint64_t>(Barrier{0, count & kCountMask, count & kCountMask, 0});
}

template <bool kDrops>
std::uint64_t update(std::uint64_t old, std::uint64_t arrivals, std::uint64_t transactions) {
  auto barrier = std::bit_cast<Barrier>(old);
  barrier.transactions += transactions;
  barrier.pending -= arrivals;
  if (kDrops) barrier.expected -= arrivals;
  if (barrier.pending == 0 && barrier.transactions == 0) {
    barrier.phase ^= 1;
    barrier.pending = barrier.expected;
  }
  return std::bit_cast<std::uint64_t>(barrier);
}

}  // namespace

bool Lowering::lower_mbarrier() {
  const Value zero = constant(0, Width::b32);
  const Value one = constant(1, Width::b32);
  if (has(Modifier::pending_count)) {
    const Value counts =
        apply(Primitive::shr_u32, {resize(source(operand(1), Type::b64), Width::b32), one});
    assign(operand(0), apply(Primitive::and_32, {counts, constant(kCountMask, Width::b32)}),
           Type::u32);
    return true;
  }
  const bool is_copy = instruction_->opcode == ptx::Opcode::cp;
  const bool waits = has(Modifier::test_wait) || has(Modifier::try_wait);
  const bool arrives = has(Modifier::arrive) || has(Modifier::arrive_drop);
  const std::size_t first = waits || (arrives && !is_copy) ? 1 : 0;
  Address at = address(operand(first), instruction_->space);
  at.counted = false;
  using enum MbarrierEvent::Kind;
  const auto report_as = [&](MbarrierEvent::Kind kind, std::vector<Value> states) {
    states.insert(states.begin(), {at.index, constant(at.offset, Width::b64)});
    Site& site = report(reports::mbarrier, std::move(states));
    site.number = static_cast<std::uint32_t>(kind);
    site.ordering = ordering();
  };
  // An asynchronous copy is over at once. Without .noinc its arrival only undoes its own increment.
  if (is_copy && !has(Modifier::noinc)) {
    report_as(arrive_after_copies, {});
    return true;
  }
  const bool has_number = instruction_->operands.size() > first + 1;
  const Type number_type = waits && !has(Modifier::parity) ? Type::b64 : Type::u32;
  const Value number =
      has_number ? resize(source(operand(first + 1), number_type), Width::b32) : one;

  if (waits) {
    decoding_.code.polls = true;
    Value state;
    under_guard([&] {
      state = load(at, sizeof(Barrier), 1)[0];
      service(services::poll_load, {at.index, state});
    });
    report_as(wait, {state, number});
    const Value changed = apply(Primitive::xor_32, {resize(state, Width::b32), number});
    assign(operand(0), apply(Primitive::less_u32, {zero, apply(Primitive::and_32, {changed, one})}),
           Type::pred);
    return true;
  }

  const bool sets = has(Modifier::init) || has(Modifier::inval);
  Value arrivals = arrives || has(Modifier::init) ? number : zero;
  Value transactions = zero;
  if (has(Modifier::complete_tx)) transactions = apply(Primitive::sub_32, {zero, number});
  if (has(Modifier::expect_tx)) {
    transactions = number;
    arrivals = arrives ? one : zero;
  }
  const Value state = out_.new_value(Width::b64);
  under_guard([&] {
    emit_access(Micro::Kind::atomic, at, sizeof(Barrier), {state}, {arrivals, transactions});
    Access& access = last_site().access;
    access.atomic = access.shared_atomic = sets                         ? initialize
                                           : has(Modifier::arrive_drop) ? update<true>
                                                                        : update<false>;
  });
  if (sets || arrives) report_as(sets ? reset : is_copy ? arrive_after_copies : arrive, {state});
  if (first == 1) assign(operand(0), state, Type::b64);
  return true;
}

}  // namespace lanewise::engine
