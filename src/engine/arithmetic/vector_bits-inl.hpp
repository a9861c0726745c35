// Vector kernels of copies, logic, shifts and changes of width.
// Included by vector_handlers.cpp, once for each target.

namespace lanewise::engine::HWY_NAMESPACE {
namespace {

template <class V>
HWY_INLINE V copy(V a) {
  return a;
}
template <class V>
HWY_INLINE V both(V a, V b) {
  return a & b;
}
template <class V>
HWY_INLINE V either(V a, V b) {
  return a | b;
}
template <class V>
HWY_INLINE V differ(V a, V b) {
  return a ^ b;
}
template <class V>
HWY_INLINE V merge(V ones, V zeros, V mask) {
  return (ones & mask) | hn::AndNot(mask, zeros);
}

HWY_INLINE Predicate negation(Predicate a) { return {~a.lanes}; }
HWY_INLINE Predicate conjunction(Predicate a, Predicate b) { return {a.lanes & b.lanes}; }
HWY_INLINE Predicate disjunction(Predicate a, Predicate b) { return {a.lanes | b.lanes}; }
HWY_INLINE Predicate difference(Predicate a, Predicate b) { return {a.lanes ^ b.lanes}; }

// The counts of a shift of V's lanes, which are always 32 bits wide.
template <class V>
using Counts = std::conditional_t<sizeof(LaneOf<V>) == 8, HalfVector<u32>, U32>;

template <class V>
inline constexpr u32 kLastBit = 8 * sizeof(LaneOf<V>) - 1;

template <class V>
HWY_INLINE V counts_as(Counts<V> counts) {
  if constexpr (sizeof(LaneOf<V>) == 8) {
    return as<V>(hn::PromoteTo(Tag<u64>(), counts));
  } else {
    return as<V>(counts);
  }
}

template <class V>
HWY_INLINE V limited(Counts<V> counts) {
  return counts_as<V>(hn::Min(counts, splat<Counts<V>>(kLastBit<V>)));
}

// `Count` is Counts<V>, or u32 for one count in all lanes. x86 shifts by one count clamp as PTX's.
template <class V, class Count>
HWY_INLINE V shift_left(V a, Count count) {
  if constexpr (std::is_same_v<Count, u32>) {
    return hn::ShiftLeftSame(a, static_cast<int>(count));
  } else {
    return hn::IfThenElseZero(limited<V>(count) == counts_as<V>(count), a << limited<V>(count));
  }
}

template <class V, class Count>
HWY_INLINE V shift_right(V a, Count count) {
  constexpr bool kSigned = std::is_signed_v<LaneOf<V>>;
  if constexpr (std::is_same_v<Count, u32>) {
    return hn::ShiftRightSame(a, static_cast<int>(kSigned ? HWY_MIN(count, kLastBit<V>) : count));
  } else if constexpr (kSigned) {
    return a >> limited<V>(count);
  } else {
    return hn::IfThenElseZero(limited<V>(count) == counts_as<V>(count), a >> limited<V>(count));
  }
}

HWY_INLINE u32 rest_of_word(u32 count) { return 32 - HWY_MIN(count, 32U); }
HWY_INLINE U32 rest_of_word(U32 count) { return splat<U32>(32) - hn::Min(count, splat<U32>(32)); }

template <class Count>
HWY_INLINE U32 joined_left(U32 low, U32 high, Count count) {
  return shift_left(high, count) | shift_right(low, rest_of_word(count));
}

template <class Count>
HWY_INLINE U32 joined_right(U32 low, U32 high, Count count) {
  return shift_right(low, count) | shift_left(high, rest_of_word(count));
}

HWY_INLINE U32 permute(U32 low, U32 high, U32 control) {
  using Bytes = Vector<s8>;
  U32 spread = control & splat<U32>(0xFFFF);
  spread = (spread | hn::ShiftLeft<8>(spread)) & splat<U32>(0x00FF'00FF);
  const auto nibbles = as<Bytes>(spread | hn::ShiftLeft<4>(spread));
  const Bytes indices = (nibbles & splat<Bytes>(3)) | (hn::Iota(Tag<s8>(), 0) & splat<Bytes>(12));
  const Bytes picked = hn::IfThenElse(hn::TestBit(nibbles, splat<Bytes>(4)),
                                      hn::TableLookupBytes(as<Bytes>(high), indices),
                                      hn::TableLookupBytes(as<Bytes>(low), indices));
  return as<U32>(
      hn::IfThenElse(hn::TestBit(nibbles, splat<Bytes>(8)), hn::BroadcastSignBit(picked), picked));
}

HWY_INLINE U32 population(U32 a) { return hn::PopulationCount(a); }

// Read from the exponent of the value as a float. Clearing a bit below the highest keeps rounding
// from carrying into it, and a negative value's sign makes the difference negative.
HWY_INLINE S32 zeros_above(U32 a) {
  const F32 real = hn::ConvertTo(Tag<float>(), as<S32>(hn::AndNot(hn::ShiftRight<8>(a), a)));
  const S32 zeros = splat<S32>(127 + 31) - as<S32>(hn::ShiftRight<23>(as<U32>(real)));
  return hn::Clamp(zeros, splat<S32>(0), splat<S32>(32));
}

template <int kBits>
HWY_INLINE U32 swap_fields(U32 a) {
  const U32 lower = splat<U32>(~u32{0} / ((1U << kBits) + 1));
  return merge(hn::ShiftRight<kBits>(a), hn::ShiftLeft<kBits>(a), lower);
}

HWY_INLINE U32 reversed(U32 a) {
  return swap_fields<16>(swap_fields<8>(swap_fields<4>(swap_fields<2>(swap_fields<1>(a)))));
}

template <int kBits>
HWY_INLINE S32 extend_sign(S32 a) {
  return hn::ShiftRight<32 - kBits>(hn::ShiftLeft<32 - kBits>(a));
}

template <class T>
HWY_INLINE Vector<hwy::MakeWide<T>> promote(HalfVector<T> a) {
  return hn::PromoteTo(Tag<hwy::MakeWide<T>>(), a);
}

HWY_INLINE U32 low_word(Pair<U64> a) { return low_words(a.lower, a.upper); }

HWY_INLINE U32 high_word(Pair<U64> a) {
  return hn::ConcatOdd(Tag<u32>(), as<U32>(a.upper), as<U32>(a.lower));
}

HWY_INLINE U64 join_words(HalfVector<u32> low, HalfVector<u32> high) {
  return promote<u32>(low) | hn::ShiftLeft<32>(promote<u32>(high));
}

HWY_INLINE U32 join_half_words(U32 low, U32 high) {
  return (low & splat<U32>(0xFFFF)) | hn::ShiftLeft<16>(high);
}

void add_bit_handlers(HandlerTable& table) {
  using enum Primitive;
  bind<copy_1, copy<Predicate>>(table);
  bind<copy_32, copy<U32>>(table);
  bind<copy_64, copy<U64>>(table);
  bind_mix<copy_1, copy<Predicate>, 1>(table);
  bind_mix<copy_32, copy<U32>, 1>(table);
  bind_mix<copy_64, copy<U64>, 1>(table);

  bind<not_1, negation>(table);
  bind<and_1, conjunction>(table);
  bind<or_1, disjunction>(table);
  bind<xor_1, difference>(table);
  bind<and_32, both<U32>>(table);
  bind<and_64, both<U64>>(table);
  bind<or_32, either<U32>>(table);
  bind<or_64, either<U64>>(table);
  bind<xor_32, differ<U32>>(table);
  bind<xor_64, differ<U64>>(table);
  bind<merge_32, merge<U32>>(table);
  bind<merge_64, merge<U64>, 0b110>(table);

  bind<shl_32, shift_left<U32, U32>, 0b01>(table);
  bind<shr_s32, shift_right<S32, U32>, 0b01>(table);
  bind<shr_u32, shift_right<U32, U32>, 0b01>(table);
  bind<shl_64, shift_left<U64, Counts<U64>>, 0b01>(table);
  bind<shr_s64, shift_right<S64, Counts<S64>>, 0b01>(table);
  bind<shr_u64, shift_right<U64, Counts<U64>>, 0b01>(table);
  bind<funnel_left, joined_left<U32>, 0>(table);
  bind<funnel_right, joined_right<U32>, 0>(table);
  bind_mix<shl_32, shift_left<U32, u32>, 0b10>(table);
  bind_mix<shr_s32, shift_right<S32, u32>, 0b10>(table);
  bind_mix<shr_u32, shift_right<U32, u32>, 0b10>(table);
  bind_mix<shl_64, shift_left<U64, u32>, 0b10>(table);
  bind_mix<shr_s64, shift_right<S64, u32>, 0b10>(table);
  bind_mix<shr_u64, shift_right<U64, u32>, 0b10>(table);
  bind_mix<funnel_left, joined_left<u32>, 0b100>(table);
  bind_mix<funnel_right, joined_right<u32>, 0b100>(table);

  bind<permute_bytes, permute, 0b110>(table);
  bind<count_ones, population>(table);
  bind<leading_zeros, zeros_above>(table);
  bind<reverse_bits, reversed>(table);
  bind<sign_extend_8, extend_sign<8>>(table);
  bind<sign_extend_16, extend_sign<16>>(table);
  bind<sign_extend_32, promote<s32>>(table);
  bind<zero_extend_32, promote<u32>>(table);
  bind<low_half, low_word>(table);
  bind<high_half, high_word>(table);
  bind<join_halves, join_words>(table);
  bind<join_16, join_half_words>(table);
}

}  // namespace
}  // namespace lanewise::engine::HWY_NAMESPACE
