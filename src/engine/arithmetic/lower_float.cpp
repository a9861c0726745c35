// Float arithmetic in every format.
//
// Sums and products with a directed rounding are fused multiply-adds: a * 1 + b, and a * b + 0.
#include <cstddef>
#include <optional>
#include <vector>

#include "engine/arithmetic/families.hpp"
#include "engine/arithmetic/float_terms.hpp"
#include "engine/arithmetic/scalar_float.hpp"

namespace lanewise::engine::lowering {
namespace {

using enum Primitive;
using ptx::Modifier;
using ptx::Opcode;
using ptx::Type;

using Terms = std::vector<Term>;

// The types that min, max, abs, neg and the approximations can have.
Type unary_type(Statement& statement) {
  return statement.type({Type::f32, Type::f64, Type::f16, Type::f16x2, Type::bf16, Type::bf16x2});
}

bool is_half(Type type) { return ptx::bits_of(ptx::info(type).element) == 16; }

bool take_ftz(Statement& statement, Type type) {
  return type != Type::f64 && statement.take(Modifier::ftz);
}

Term flushed_if(bool flush, Term value, Type type) { return flush ? flushed(value, type) : value; }

Term negated(Term a) { return emit(sub_f32, sub_f64, a.real(-0.0), a); }

Term rounding_of(Term like, Rounding rounding) { return like.word(static_cast<u32>(rounding)); }

Term directed_fma(Rounding rounding, Term a, Term b, Term c) {
  if (a.is_wide()) return emit(fma_directed_f64, a, b, c, rounding_of(a, rounding));
  if (rounding == Rounding::zero) return emit(fma_rz_f32, a, b, c);
  return emit(rounding == Rounding::down ? fma_rm_f32 : fma_rp_f32, a, b, c);
}

Term directed_arithmetic(Opcode opcode, Rounding rounding, const Terms& x) {
  const Term a = x[0];
  // libdevice rounds a double to the nearest integer with this one.
  if (opcode == Opcode::add && rounding == Rounding::zero && a.is_wide()) {
    return emit(add_rz_f64, a, x[1]);
  }
  switch (opcode) {
    case Opcode::add: return directed_fma(rounding, a, a.real(1), x[1]);
    case Opcode::sub: return directed_fma(rounding, a, a.real(1), negated(x[1]));
    // The zero that leaves either zero as it is depends on the direction.
    case Opcode::mul:
      return directed_fma(rounding, a, x[1], a.real(rounding == Rounding::down ? 0.0 : -0.0));
    default: return directed_fma(rounding, a, x[1], x[2]);
  }
}

// On f32 or f64 terms.
Term arithmetic(Opcode opcode, Rounding rounding, bool flush, Terms x) {
  if (rounding != Rounding::nearest) {
    for (Term& term : x) term = flushed_if(flush, term, Type::f32);
    return flushed_if(flush, directed_arithmetic(opcode, rounding, x), Type::f32);
  }
  switch (opcode) {
    case Opcode::add: return emit(flush ? add_ftz_f32 : add_f32, add_f64, x[0], x[1]);
    case Opcode::sub: return emit(flush ? sub_ftz_f32 : sub_f32, sub_f64, x[0], x[1]);
    case Opcode::mul: return emit(flush ? mul_ftz_f32 : mul_f32, mul_f64, x[0], x[1]);
    default: return emit(flush ? fma_ftz_f32 : fma_f32, fma_f64, x[0], x[1], x[2]);
  }
}

Term half_arithmetic(Opcode opcode, Format format, const Terms& x) {
  const bool f16 = format == Format::f16;
  const Primitive fused = f16 ? fma_f16x2 : fma_bf16x2;
  const Term a = x[0];
  const u32 ones = f16 ? scalar::kOnesF16x2 : scalar::kOnesBf16x2;
  switch (opcode) {
    case Opcode::add: return f16 ? emit(add_f16x2, a, x[1]) : emit(fused, a, a.word(ones), x[1]);
    case Opcode::sub: return half_arithmetic(Opcode::add, format, {a, x[1] ^ scalar::kSigns16x2});
    case Opcode::mul:
      return f16 ? emit(mul_f16x2, a, x[1]) : emit(fused, a, x[1], a.word(scalar::kSigns16x2));
    default: return emit(fused, a, x[1], x[2]);
  }
}

// Two roundings in one direction come to the same as one.
Term directed_bf16_fma(Rounding rounding, Type type, const Terms& x) {
  const auto element = [&](unsigned i) {
    const Term fused = directed_fma(rounding, element_of(x[0], type, i), element_of(x[1], type, i),
                                    element_of(x[2], type, i));
    return narrowed(fused, {Format::bf16, rounding});
  };
  return element_count(type) == 1 ? element(0) : emit(join_16, element(0), element(1));
}

void lower_half_arithmetic(Statement& statement, Type type, std::size_t sources) {
  const Format format = format_of(type);
  const Rounding rounding = statement.take_rounding();
  require(rounding == Rounding::nearest || (format == Format::bf16 && sources == 3));
  const bool flush = take_ftz(statement, type);
  Terms x(sources);
  for (std::size_t i = 0; i < sources; ++i) {
    x[i] = flushed_if(flush, statement.source(i + 1, type), type);
  }
  Term result = rounding == Rounding::nearest ? half_arithmetic(statement.opcode(), format, x)
                                              : directed_bf16_fma(rounding, type, x);
  result = flushed_if(flush, result, type);
  if (statement.take(Modifier::relu)) {
    result = emit(format == Format::f16 ? relu_f16x2 : relu_bf16x2, result);
  } else if (statement.take(Modifier::sat)) {
    result =
        from_elements(type, [&](unsigned i) { return saturated(element_of(result, type, i)); });
  }
  statement.assign(result, type);
}

// A quotient or root of floats is either a float or over 2^-50 of its size away from every float.
// So rounding it to a double first never moves it across one.
Term directed_through_f64(Term wide_result, Rounding rounding) {
  return narrowed(wide_result, {Format::f32, rounding});
}

Term quotient(Rounding rounding, bool flush, Term a, Term b) {
  if (rounding == Rounding::nearest) return emit(flush ? div_ftz_f32 : div_f32, div_f64, a, b);
  if (a.is_wide()) return emit(div_directed_f64, a, b, rounding_of(a, rounding));
  const auto wide = [&](Term x) { return emit(f32_to_f64, flushed_if(flush, x, Type::f32)); };
  const Term result = directed_through_f64(emit(div_f64, wide(a), wide(b)), rounding);
  return flushed_if(flush, result, Type::f32);
}

struct ExtremeOptions {
  bool least;
  bool keep_nan;
  bool magnitudes;
  bool xor_sign;
};

Term extreme(const ExtremeOptions& options, const Terms& x) {
  const auto prepared = [&](Term a) { return options.magnitudes ? emit(abs_f32, abs_f64, a) : a; };
  Term result = prepared(x[0]);
  for (std::size_t i = 1; i < x.size(); ++i) {
    const Term a = result;
    const Term b = prepared(x[i]);
    result = options.least ? emit(min_f32, min_f64, a, b) : emit(max_f32, max_f64, a, b);
    if (options.keep_nan)
      result = select(emit(unordered_f32, a, b), a.word(kCanonicalNan32), result);
  }
  if (!options.xor_sign) return result;
  const Term with_sign = merge(x[0] ^ x[1], result, result.word(kSign32));
  return select(emit(unordered_f32, result, result), result, with_sign);
}

Term extreme_of_type(const ExtremeOptions& options, Type type, const Terms& sources) {
  const bool plain = !options.keep_nan && !options.magnitudes && !options.xor_sign;
  if (is_half(type) && plain && sources.size() == 2) {
    const bool f16 = format_of(type) == Format::f16;
    const Primitive least = f16 ? min_f16x2 : min_bf16x2;
    const Primitive greatest = f16 ? max_f16x2 : max_bf16x2;
    return emit(options.least ? least : greatest, sources[0], sources[1]);
  }
  return from_elements(type, [&](unsigned index) {
    Terms x = sources;
    for (Term& term : x) term = element_of(term, type, index);
    return extreme(options, x);
  });
}

Primitive transcendental(Opcode opcode) {
  switch (opcode) {
    case Opcode::sin: return sin_f32;
    case Opcode::cos: return cos_f32;
    case Opcode::lg2: return lg2_f32;
    case Opcode::ex2: return ex2_f32;
    default: return tanh_f32;
  }
}

}  // namespace

void lower_float_arithmetic(Statement& statement) {
  const Type type = statement.type(
      {Type::f32, Type::f32x2, Type::f64, Type::f16, Type::f16x2, Type::bf16, Type::bf16x2});
  const Opcode opcode = statement.opcode();
  const std::size_t sources = opcode == Opcode::fma || opcode == Opcode::mad ? 3 : 2;
  if (is_half(type)) return lower_half_arithmetic(statement, type, sources);

  // With a second type, all sources but the last are halves.
  const Type mixed =
      type == Type::f32 ? statement.type({Type::none, Type::f16, Type::bf16}, 1) : Type::none;
  const Rounding rounding = statement.take_rounding();
  const bool flush = take_ftz(statement, type);
  const bool saturate = type == Type::f32 && statement.take(Modifier::sat);
  const auto element = [&](unsigned index) {
    Terms x(sources);
    for (std::size_t i = 0; i < sources; ++i) {
      const Type own = mixed != Type::none && i + 1 < sources ? mixed : type;
      x[i] = element_of(statement.source(i + 1, own), own, index);
    }
    const Term result = arithmetic(opcode, rounding, flush, x);
    return saturate ? saturated(result) : result;
  };
  statement.assign(from_elements(type, element), type);
}

void lower_float_divide(Statement& statement) {
  const Type type = statement.type({Type::f32, Type::f64});
  const bool reciprocal = statement.opcode() == Opcode::rcp;
  const Term b = statement.source(reciprocal ? 1 : 2, type);
  const Term a = reciprocal ? b.real(1) : statement.source(1, type);
  const std::optional<Modifier> approximate =
      statement.take_any({Modifier::approx, Modifier::full});
  if (approximate && type == Type::f64) {
    require(reciprocal && statement.take(Modifier::ftz));
    return statement.assign(emit(rcp_coarse_f64, b), type);
  }
  const bool flush = take_ftz(statement, type);
  if (approximate == Modifier::approx && !reciprocal) {
    return statement.assign(emit(flush ? div_approx_ftz_f32 : div_approx_f32, a, b), type);
  }
  const Rounding rounding = approximate ? Rounding::nearest : statement.take_rounding();
  statement.assign(quotient(rounding, flush, a, b), type);
}

void lower_sqrt(Statement& statement) {
  const Type type = statement.type({Type::f32, Type::f64});
  const bool approximate = type == Type::f32 && statement.take(Modifier::approx);
  const Rounding rounding = approximate ? Rounding::nearest : statement.take_rounding();
  const Term a = flushed_if(take_ftz(statement, type), statement.source(1, type), type);
  if (rounding == Rounding::nearest) return statement.assign(emit(sqrt_f32, sqrt_f64, a), type);
  statement.assign(a.is_wide()
                       ? emit(sqrt_directed_f64, a, rounding_of(a, rounding))
                       : directed_through_f64(emit(sqrt_f64, emit(f32_to_f64, a)), rounding),
                   type);
}

void lower_rsqrt(Statement& statement) {
  const Type type = statement.type({Type::f32, Type::f64});
  statement.take_one({Modifier::approx});
  const bool flush = statement.take(Modifier::ftz);
  const Term a = statement.source(1, type);
  if (type == Type::f32) return statement.assign(emit(rsqrt_f32, flushed_if(flush, a, type)), type);
  statement.assign(flush ? emit(rsqrt_coarse_f64, a) : emit(div_f64, a.real(1), emit(sqrt_f64, a)),
                   type);
}

void lower_float_extreme(Statement& statement) {
  const Type type = unary_type(statement);
  const auto take = [&](Modifier modifier) {
    return type != Type::f64 && statement.take(modifier);
  };
  const ExtremeOptions options{.least = statement.opcode() == Opcode::min,
                               .keep_nan = take(Modifier::NaN),
                               .magnitudes = take(Modifier::abs),
                               .xor_sign = take(Modifier::xorsign)};
  Terms sources(statement.operand_count() == 4 && !options.xor_sign ? 3 : 2);
  for (std::size_t i = 0; i < sources.size(); ++i) sources[i] = statement.source(i + 1, type);
  // Flushing keeps the order of floats, so it is enough to flush the winner.
  statement.assign(flushed_if(take(Modifier::ftz), extreme_of_type(options, type, sources), type),
                   type);
}

void lower_float_sign(Statement& statement) {
  const Type type = unary_type(statement);
  const bool negate = statement.opcode() == Opcode::neg;
  const Term a = flushed_if(take_ftz(statement, type), statement.source(1, type), type);
  if (!is_half(type))
    return statement.assign(negate ? negated(a) : emit(abs_f32, abs_f64, a), type);
  // Adding -0 makes a NaN canonical.
  const Term changed = negate ? a ^ scalar::kSigns16x2 : a & ~scalar::kSigns16x2;
  statement.assign(
      half_arithmetic(Opcode::add, format_of(type), {changed, a.word(scalar::kSigns16x2)}), type);
}

void lower_copysign(Statement& statement) {
  const Type type = statement.type({Type::f32, Type::f64});
  const Term sign = statement.source(1, type);
  statement.assign(merge(sign, statement.source(2, type), sign.real(-0.0)), type);
}

void lower_transcendental(Statement& statement) {
  const Type type = unary_type(statement);
  require(type != Type::f64);
  statement.take_one({Modifier::approx});
  const Primitive function = transcendental(statement.opcode());
  const bool flush = statement.take(Modifier::ftz);
  // At a subnormal, ex2 and cos are 1 whether it is flushed or not. Only ex2 takes a normal number
  // to a subnormal one.
  const bool flush_source = flush && function != ex2_f32 && function != cos_f32;
  const Term a = flushed_if(flush_source, statement.source(1, type), type);
  const Term result =
      from_elements(type, [&](unsigned i) { return emit(function, element_of(a, type, i)); });
  statement.assign(flushed_if(flush && function == ex2_f32, result, type), type);
}

}  // namespace lanewise::engine::lowering
