// Vector kernels of comparisons and selections.
// Included by vector_handlers.cpp, once for each target.

namespace lanewise::engine::HWY_NAMESPACE {
namespace {

template <class V>
HWY_INLINE V select(V a, V b, Selector<V> condition) {
  return blend(condition, a, b);
}

HWY_INLINE Predicate select_lanes(Predicate a, Predicate b, Predicate condition) {
  return {(a.lanes & condition.lanes) | (b.lanes & ~condition.lanes)};
}

constexpr bool kNot = true;

template <class V, bool kInverted = false>
HWY_INLINE Truth<V, kInverted> equal(V a, V b) {
  return {a == b};
}

template <class V, bool kInverted = false>
HWY_INLINE Truth<V, kInverted> less(V a, V b) {
  return {a < b};
}

template <class V, bool kInverted = false>
HWY_INLINE Truth<V, kInverted> at_most(V a, V b) {
  return {a <= b};
}

template <class V>
HWY_INLINE Truth<V> less_or_greater(V a, V b) {
  return {hn::Or(a<b, a> b)};
}

template <class V>
HWY_INLINE Truth<V> unordered(V a, V b) {
  return {either_is_nan(a, b)};
}

// Compares the low 16 bits of each lane.
template <class V, auto kCompare>
HWY_INLINE decltype(kCompare(V(), V())) of_16(V a, V b) {
  return kCompare(hn::ShiftLeft<16>(a), hn::ShiftLeft<16>(b));
}

void add_comparison_handlers(HandlerTable& table) {
  using enum Primitive;
  bind<select_1, select_lanes>(table);
  bind<select_32, select<U32>>(table);
  bind<select_64, select<U64>>(table);
  bind_mix<select_1, select_lanes, 0b111>(table);
  bind_mix<select_32, select<U32>, 0b111>(table);
  bind_mix<select_64, select<U64>, 0b111>(table);

  bind<equal_16, of_16<U32, equal<U32>>>(table);
  bind<equal_32, equal<U32>>(table);
  bind<equal_64, equal<U64>>(table);
  bind<not_equal_16, of_16<U32, equal<U32, kNot>>>(table);
  bind<not_equal_32, equal<U32, kNot>>(table);
  bind<not_equal_64, equal<U64, kNot>>(table);
  bind<less_s16, of_16<S32, less<S32>>>(table);
  bind<less_u16, of_16<U32, less<U32>>>(table);
  bind<less_s32, less<S32>>(table);
  bind<less_u32, less<U32>>(table);
  bind<less_s64, less<S64>>(table);
  bind<less_u64, less<U64>>(table);
  bind<not_less_s16, of_16<S32, less<S32, kNot>>>(table);
  bind<not_less_u16, of_16<U32, less<U32, kNot>>>(table);
  bind<not_less_s32, less<S32, kNot>>(table);
  bind<not_less_u32, less<U32, kNot>>(table);
  bind<not_less_s64, less<S64, kNot>>(table);
  bind<not_less_u64, less<U64, kNot>>(table);

  bind<equal_f32, equal<F32>>(table);
  bind<equal_f64, equal<F64>>(table);
  bind<not_equal_f32, equal<F32, kNot>>(table);
  bind<not_equal_f64, equal<F64, kNot>>(table);
  bind<less_f32, less<F32>>(table);
  bind<less_f64, less<F64>>(table);
  bind<not_less_f32, less<F32, kNot>>(table);
  bind<not_less_f64, less<F64, kNot>>(table);
  bind<at_most_f32, at_most<F32>>(table);
  bind<at_most_f64, at_most<F64>>(table);
  bind<not_at_most_f32, at_most<F32, kNot>>(table);
  bind<not_at_most_f64, at_most<F64, kNot>>(table);
  bind<less_or_greater_f32, less_or_greater<F32>, 0b10>(table);
  bind<less_or_greater_f64, less_or_greater<F64>, 0b10>(table);
  bind<unordered_f32, unordered<F32>, 0>(table);
  bind<unordered_f64, unordered<F64>, 0>(table);
}

}  // namespace
}  // namespace lanewise::engine::HWY_NAMESPACE
