#include "engine/arithmetic/atomic_arithmetic.hpp"

#include "engine/arithmetic/scalar_float.hpp"

namespace lanewise::engine::atomic_arithmetic {
namespace {

template <class T>
u64 on_bits(T (*operation)(T, T), u64 a, u64 b) {
  return to_bits(operation(from_bits<T>(a), from_bits<T>(b)));
}

constexpr auto kFlushedSum = scalar::flushed<scalar::float_add<float>, float, float>;

}  // namespace

u32 add_f32(u32 a, u32 b) { return static_cast<u32>(on_bits(scalar::float_add<float>, a, b)); }
u32 add_ftz_f32(u32 a, u32 b) { return static_cast<u32>(on_bits(kFlushedSum, a, b)); }
u64 add_f64(u64 a, u64 b) { return on_bits(scalar::float_add<double>, a, b); }

u16 add_f16(u16 a, u16 b) { return scalar::on_half<Format::f16, scalar::float_add<double>>(a, b); }
u16 min_f16(u16 a, u16 b) { return scalar::on_half<Format::f16, scalar::float_min<double>>(a, b); }
u16 max_f16(u16 a, u16 b) { return scalar::on_half<Format::f16, scalar::float_max<double>>(a, b); }
u16 add_bf16(u16 a, u16 b) {
  return scalar::on_half<Format::bf16, scalar::float_add<double>>(a, b);
}
u16 min_bf16(u16 a, u16 b) {
  return scalar::on_half<Format::bf16, scalar::float_min<double>>(a, b);
}
u16 max_bf16(u16 a, u16 b) {
  return scalar::on_half<Format::bf16, scalar::float_max<double>>(a, b);
}

}  // namespace lanewise::engine::atomic_arithmetic
