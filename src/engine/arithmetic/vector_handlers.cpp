// Compiles the vector kernels for each target. They are one unit, since every unit parses Highway
// again for each of its targets.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/arithmetic/vector_handlers.cpp"
#include <hwy/foreach_target.h>

#include "engine/arithmetic/handler-inl.hpp"
#include "engine/arithmetic/scalar_approximate.hpp"

#if LANEWISE_HAS_VECTORS
HWY_BEFORE_NAMESPACE();
#include "engine/arithmetic/vector_integer-inl.hpp"
// The others may use those kernels.
#include "engine/arithmetic/vector_approximate-inl.hpp"
#include "engine/arithmetic/vector_bits-inl.hpp"
#include "engine/arithmetic/vector_comparison-inl.hpp"
#include "engine/arithmetic/vector_conversion-inl.hpp"
#include "engine/arithmetic/vector_float-inl.hpp"
#include "engine/arithmetic/vector_rounding-inl.hpp"

namespace lanewise::engine::HWY_NAMESPACE {

void add_all_handlers(HandlerTable& table) {
  add_integer_handlers(table);
  add_bit_handlers(table);
  add_comparison_handlers(table);
  add_float_handlers(table);
  add_rounding_handlers(table);
  add_conversion_handlers(table);
  add_approximate_handlers(table);
}

}  // namespace lanewise::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#if HWY_ONCE
void lanewise::engine::add_vector_handlers(SimdTarget target, HandlerTable& table) {
  void (*add)(HandlerTable&) = LANEWISE_FOR_TARGET(target, add_all_handlers);
  if (add != nullptr) add(table);
}
#endif
