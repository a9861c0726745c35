// Terms that hold floats: moving the elements of any format in and out of f32, and the modifiers
// that clamp a result.
#pragma once

#include "engine/arithmetic/rounding.hpp"
#include "engine/arithmetic/term.hpp"

namespace lanewise::engine::lowering {

// The format of a float type's elements. Throws Unsupported if they have none.
Format format_of(ptx::Type type);

// 1, 2 or 4.
unsigned element_count(ptx::Type type);

// An element of a value of `type`, exactly, as an f32; or as it is, if it is an f64.
Term element_of(Term value, ptx::Type type, unsigned index);

// An f32 or f64 rounded to a format of 32 bits or fewer. Bits above the format's are zero.
Term narrowed(Term a, Conversion to);

// A value of `type` whose element i is make(i), an f32 or f64, rounded to nearest.
template <class Make>
Term from_elements(ptx::Type type, Make make) {
  if (type == ptx::Type::f64) return make(0U);
  const Term low = narrowed(make(0U), {format_of(type)});
  if (element_count(type) == 1) return low;
  const Term high = narrowed(make(1U), {format_of(type)});
  return emit(type == ptx::Type::f32x2 ? Primitive::join_halves : Primitive::join_16, low, high);
}

// .ftz on a whole value of an f32, f16 or bf16 type.
Term flushed(Term value, ptx::Type type);

// .sat and .relu on an f32 or f64.
Term saturated(Term a);
Term rectified(Term a);

}  // namespace lanewise::engine::lowering
