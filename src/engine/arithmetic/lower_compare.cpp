// Comparisons and selections.
#include <optional>
#include <span>
#include <vector>

#include "engine/arithmetic/families.hpp"
#include "engine/arithmetic/float_terms.hpp"

namespace lanewise::engine::lowering {
namespace {

using enum Primitive;
using ptx::Modifier;
using ptx::Type;

Term compare_floats(Modifier comparison, Term a, Term b) {
  switch (comparison) {
    case Modifier::eq: return emit(equal_f32, equal_f64, a, b);
    case Modifier::lt: return emit(less_f32, less_f64, a, b);
    case Modifier::gt: return emit(less_f32, less_f64, b, a);
    case Modifier::le: return emit(at_most_f32, at_most_f64, a, b);
    case Modifier::ge: return emit(at_most_f32, at_most_f64, b, a);
    case Modifier::neu: return emit(not_equal_f32, not_equal_f64, a, b);
    case Modifier::geu: return emit(not_less_f32, not_less_f64, a, b);
    case Modifier::leu: return emit(not_less_f32, not_less_f64, b, a);
    case Modifier::gtu: return emit(not_at_most_f32, not_at_most_f64, a, b);
    case Modifier::ltu: return emit(not_at_most_f32, not_at_most_f64, b, a);
    case Modifier::nan: return emit(unordered_f32, unordered_f64, a, b);
    case Modifier::num: return ~compare_floats(Modifier::nan, a, b);
    case Modifier::ne: return emit(less_or_greater_f32, less_or_greater_f64, a, b);
    case Modifier::equ: return ~compare_floats(Modifier::ne, a, b);
    default: throw Unsupported{};
  }
}

// Compares operands 1 and 2: one outcome for each element of the type.
std::vector<Term> compare_sources(Statement& statement, Type type) {
  const Modifier comparison = take_comparison(statement);
  const Term a = statement.source(1, type);
  const Term b = statement.source(2, type);
  if (!ptx::is_float(type)) {
    require(!ptx::is_packed(type));
    return {compare_integers(comparison, a, b, ptx::bits_of(type), sign_of(type))};
  }
  const bool flush = type != Type::f64 && statement.take(Modifier::ftz);
  const Term x = flush ? flushed(a, type) : a;
  const Term y = flush ? flushed(b, type) : b;
  std::vector<Term> outcomes(element_count(type));
  for (unsigned i = 0; i < outcomes.size(); ++i) {
    outcomes[i] = compare_floats(comparison, element_of(x, type, i), element_of(y, type, i));
  }
  return outcomes;
}

// An outcome joined with operand 3, if the instruction has a boolean operation.
Term combined(Statement& statement, Term outcome) {
  const std::optional<Modifier> boolean =
      statement.take_any({Modifier::and_, Modifier::or_, Modifier::xor_});
  if (!boolean) return outcome;
  const Term c = statement.source(3, Type::pred);
  if (boolean == Modifier::and_) return outcome & c;
  return boolean == Modifier::or_ ? outcome | c : outcome ^ c;
}

Type selectable_type(Statement& statement) {
  return statement.type({Type::b16, Type::b32, Type::b64, Type::u16, Type::u32, Type::u64,
                         Type::s16, Type::s32, Type::s64, Type::f32, Type::f64});
}

}  // namespace

Modifier take_comparison(Statement& statement) {
  using enum ptx::Modifier;
  return statement.take_one(
      {eq, ne, lt, le, gt, ge, lo, ls, hi, hs, equ, neu, ltu, leu, gtu, geu, num, nan});
}

Term compare_integers(Modifier comparison, Term a, Term b, unsigned bits, Sign sign) {
  require(bits == 16 || bits == 32 || bits == 64);
  const auto sized = [&](Primitive of_16, Primitive of_32, Primitive of_64) {
    return emit(bits == 16 ? of_16 : of_32, of_64, a, b);
  };
  const bool is_signed = sign != Sign::none;
  switch (comparison) {
    case Modifier::eq: return sized(equal_16, equal_32, equal_64);
    case Modifier::ne: return sized(not_equal_16, not_equal_32, not_equal_64);
    case Modifier::lt:
      return is_signed ? sized(less_s16, less_s32, less_s64) : sized(less_u16, less_u32, less_u64);
    case Modifier::ge:
      return is_signed ? sized(not_less_s16, not_less_s32, not_less_s64)
                       : sized(not_less_u16, not_less_u32, not_less_u64);
    case Modifier::gt: return compare_integers(Modifier::lt, b, a, bits, sign);
    case Modifier::le: return compare_integers(Modifier::ge, b, a, bits, sign);
    case Modifier::lo: return compare_integers(Modifier::lt, a, b, bits, Sign::none);
    case Modifier::ls: return compare_integers(Modifier::le, a, b, bits, Sign::none);
    case Modifier::hi: return compare_integers(Modifier::gt, a, b, bits, Sign::none);
    case Modifier::hs: return compare_integers(Modifier::ge, a, b, bits, Sign::none);
    default: throw Unsupported{};
  }
}

void lower_setp(Statement& statement) {
  std::vector<Term> outcomes = compare_sources(statement, statement.type());
  const std::span<const ptx::Operand> destinations = ptx::elements_of(statement.operand(0));
  if (outcomes.size() == 1 && destinations.size() == 2) outcomes.push_back(~outcomes[0]);
  require(destinations.size() == outcomes.size());
  for (std::size_t i = 0; i < outcomes.size(); ++i) {
    statement.assign(destinations[i], combined(statement, outcomes[i]), Type::pred);
  }
}

void lower_set(Statement& statement) {
  const Type type = statement.type({Type::u16, Type::s16, Type::u32, Type::s32, Type::f32,
                                    Type::f16, Type::bf16, Type::f16x2, Type::bf16x2});
  const std::vector<Term> outcomes = compare_sources(statement, statement.type(1));
  const u64 truth = ptx::is_float(type) ? narrow({format_of(type)}, 1) : ~u64{0};
  const auto element = [&](std::size_t i) {
    const Term outcome = combined(statement, outcomes[i]);
    return select(outcome, outcome.word(truth), outcome.word(0));
  };
  require(outcomes.size() == element_count(type) ||
          (outcomes.size() == 2 && (type == Type::u32 || type == Type::s32)));
  statement.assign(outcomes.size() == 2 ? emit(join_16, element(0), element(1)) : element(0), type);
}

void lower_selp(Statement& statement) {
  const Type type = selectable_type(statement);
  const Term a = statement.source(1, type);
  const Term b = statement.source(2, type);
  statement.assign(select(statement.source(3, Type::pred), a, b), type);
}

void lower_slct(Statement& statement) {
  const Type type = selectable_type(statement);
  const Type tested = statement.type({Type::s32, Type::f32}, 1);
  const Term a = statement.source(1, type);
  const Term b = statement.source(2, type);
  Term c = statement.source(3, tested);
  if (tested == Type::f32 && statement.take(Modifier::ftz)) c = flushed(c, tested);
  const Term zero = c.constant(0);
  const Term first = tested == Type::f32 ? emit(at_most_f32, zero, c) : emit(not_less_s32, c, zero);
  statement.assign(select(first, a, b), type);
}

void lower_testp(Statement& statement) {
  const Term a = statement.source(1, statement.type({Type::f32, Type::f64}));
  const Term magnitude = a & low_bits(a.bits() - 1);
  const Term infinity = a.constant(a.is_wide() ? kInfinity64 : kInfinity32);
  const auto is_subnormal = [&] {
    return less(magnitude + ~u64{0}, a.constant(low_bits(a.is_wide() ? 52 : 23)), Sign::none);
  };
  const auto outcome = [&] {
    switch (statement.take_one({Modifier::finite, Modifier::infinite, Modifier::number,
                                Modifier::notanumber, Modifier::normal, Modifier::subnormal})) {
      case Modifier::finite: return less(magnitude, infinity, Sign::none);
      case Modifier::infinite: return equal(magnitude, infinity);
      case Modifier::number: return compare_floats(Modifier::eq, a, a);
      case Modifier::notanumber: return compare_floats(Modifier::nan, a, a);
      case Modifier::subnormal: return is_subnormal();
      default: return less(magnitude, infinity, Sign::none) & ~is_subnormal();  // zero is normal
    }
  };
  statement.assign(outcome(), Type::pred);
}

}  // namespace lanewise::engine::lowering
