#include "engine/arithmetic/float_terms.hpp"

#include "engine/arithmetic/statement.hpp"

namespace lanewise::engine::lowering {

using enum Primitive;
using ptx::Type;

Format format_of(Type type) {
  switch (ptx::info(type).element) {
    case Type::f64: return Format::f64;
    case Type::f32: return Format::f32;
    case Type::tf32: return Format::tf32;
    case Type::f16: return Format::f16;
    case Type::bf16: return Format::bf16;
    case Type::e5m2: return Format::e5m2;
    case Type::e4m3: return Format::e4m3;
    case Type::e3m2: return Format::e3m2;
    case Type::e2m3: return Format::e2m3;
    case Type::e2m1: return Format::e2m1;
    default: throw Unsupported{};
  }
}

unsigned element_count(Type type) {
  require(type != Type::none);
  return ptx::bits_of(type) / ptx::bits_of(ptx::info(type).element);
}

Term element_of(Term value, Type type, unsigned index) {
  if (type == Type::f32x2) return emit(index == 0 ? low_half : high_half, value);
  const Format format = format_of(type);
  if (format == Format::f64 || format == Format::f32) return value;
  if (format == Format::bf16) return index == 0 ? value << 16 : value & 0xFFFF'0000;
  require(format != Format::tf32);
  const Term bits = shift_right(value, index * ptx::bits_of(ptx::info(type).element));
  if (format == Format::f16) return emit(f16_to_f32, bits);
  return emit(format_to_f32, bits, bits.word(Conversion{format}.encode()));
}

Term narrowed(Term a, Conversion to) {
  if (to.rounding == Rounding::nearest && !to.finite) {
    if (to.format == Format::f32 && a.is_wide()) return emit(f64_to_f32, a);
    if (to.format == Format::f16 && !a.is_wide()) return emit(f32_to_f16, a);
    if (to.format == Format::bf16 && !a.is_wide()) return emit(f32_to_bf16, a);
  }
  if (to.format == Format::f32 && !to.finite) {
    if (!a.is_wide()) return a;
    if (to.rounding == Rounding::zero) return emit(f64_to_f32_rz, a);
    if (to.rounding == Rounding::down) return emit(f64_to_f32_rm, a);
    if (to.rounding == Rounding::up) return emit(f64_to_f32_rp, a);
  }
  return emit(f64_to_format, a.is_wide() ? a : emit(f32_to_f64, a), a.word(to.encode()));
}

Term flushed(Term value, Type type) {
  require(type != Type::f64);
  if (format_of(type) == Format::f16) return emit(flush_f16x2, value);
  return from_elements(type,
                       [&](unsigned i) { return emit(flush_f32, element_of(value, type, i)); });
}

Term saturated(Term a) {
  if (!a.is_wide()) return emit(saturate_f32, a);
  return select(emit(less_f64, a.real(0), a), emit(min_f64, a, a.real(1)), a.real(0));
}

Term rectified(Term a) {
  return select(emit(at_most_f32, at_most_f64, a, a.real(0)), a.real(0), a);
}

}  // namespace lanewise::engine::lowering
