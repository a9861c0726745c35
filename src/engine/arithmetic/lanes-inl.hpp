// A warp's worth of lanes as Highway vectors: their types, and loads and masked stores of a frame's
// slots. Included once for each target, after hwy/foreach_target.h.
//
// Vector code exists where LANEWISE_HAS_VECTORS is 1: on the targets that the property tests have
// been run on. It leans on x86 where Highway leaves a result open, and says so in each place.
#if defined(LANEWISE_ENGINE_ARITHMETIC_LANES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef LANEWISE_ENGINE_ARITHMETIC_LANES_INL
#undef LANEWISE_ENGINE_ARITHMETIC_LANES_INL
#else
#define LANEWISE_ENGINE_ARITHMETIC_LANES_INL
#endif

#include <hwy/highway.h>

#include <array>
#include <cstddef>
#include <utility>

#include "engine/arithmetic/bits.hpp"
#include "engine/op.hpp"

#define LANEWISE_HAS_VECTORS (HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_SSE4)

#if LANEWISE_HAS_VECTORS
HWY_BEFORE_NAMESPACE();
namespace lanewise::engine::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Tag = hn::ScalableTag<T>;
template <class T>
using Vector = hn::Vec<Tag<T>>;
template <class T>
using HalfVector = hn::Vec<hn::Half<Tag<T>>>;  // as many lanes as a wider type
template <class T>
using Mask = hn::Mask<Tag<T>>;
template <class V>
using LaneOf = hn::TFromV<V>;

using U32 = Vector<u32>;
using S32 = Vector<s32>;
using F32 = Vector<float>;
using U64 = Vector<u64>;
using S64 = Vector<s64>;
using F64 = Vector<double>;

template <class V>
inline constexpr unsigned kLanes = hn::MaxLanes(hn::DFromV<V>());

// The vectors that hold one value of a whole warp.
template <class V>
using Parts = std::array<V, kWarpSize / kLanes<V>>;

template <class V>
HWY_INLINE V splat(LaneOf<V> value) {
  return hn::Set(hn::DFromV<V>(), value);
}

// The same bits as another type.
template <class To, class From>
HWY_INLINE To as(From vector) {
  return hn::BitCast(hn::DFromV<To>(), vector);
}

// All ones in the lanes where a comparison holds.
template <class To, class T = LaneOf<To>>
HWY_INLINE To ones_where(Mask<T> mask) {
  return as<To>(hn::VecFromMask(Tag<T>(), mask));
}

// Twice as many 64-bit lanes as a vector has: the counterpart of one vector of 32-bit lanes.
template <class V>
struct Pair {
  V lower;
  V upper;
};

template <class V>
HWY_INLINE U32 low_words(V lower, V upper) {
  return hn::ConcatEven(Tag<u32>(), as<U32>(upper), as<U32>(lower));
}

template <class V>
HWY_INLINE Pair<F64> to_doubles(V vector) {
  const hn::Half<hn::DFromV<V>> half;
  return {hn::PromoteTo(Tag<double>(), hn::LowerHalf(half, vector)),
          hn::PromoteTo(Tag<double>(), hn::UpperHalf(half, vector))};
}

HWY_INLINE F32 to_floats(F64 lower, F64 upper) {
  const hn::Half<Tag<float>> half;
  return hn::Combine(Tag<float>(), hn::DemoteTo(half, upper), hn::DemoteTo(half, lower));
}

// The lanes from `first` on of a slot in the frame.
template <class V>
HWY_INLINE V load_lanes(const std::byte* slot, unsigned first) {
  return hn::Load(hn::DFromV<V>(), reinterpret_cast<const LaneOf<V>*>(slot) + first);
}

template <class V>
HWY_INLINE void store_lanes(V vector, std::byte* slot, unsigned first) {
  hn::Store(vector, hn::DFromV<V>(), reinterpret_cast<LaneOf<V>*>(slot) + first);
}

// What each lane needs to find its bit of a LaneMask: the shift that makes it the sign, or the bit.
template <class T>
struct LaneKeys {
  alignas(64) T keys[kWarpSize]{};

  constexpr LaneKeys() {
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      keys[lane] = HWY_TARGET == HWY_AVX2 ? 8 * sizeof(T) - 1 - lane : T{1} << lane;
    }
  }
};

template <class T>
inline constexpr LaneKeys<T> kLaneKeys;

// `active` in those of the lanes from `first` on that are in `mask`, and `inactive` in the others.
template <class V>
HWY_INLINE V blend(LaneMask mask, unsigned first, V active, V inactive) {
  using Unsigned = hwy::MakeUnsigned<LaneOf<V>>;
  using Bits = Vector<Unsigned>;
  const Bits keys = hn::Load(Tag<Unsigned>(), kLaneKeys<Unsigned>.keys + first);
#if HWY_TARGET == HWY_AVX2
  using Signed = Vector<hwy::MakeSigned<Unsigned>>;
  const auto signs = as<Signed>(splat<Bits>(mask) << keys);
  return as<V>(hn::IfNegativeThenElse(signs, as<Signed>(active), as<Signed>(inactive)));
#else
  return as<V>(
      hn::IfThenElse(hn::TestBit(splat<Bits>(mask), keys), as<Bits>(active), as<Bits>(inactive)));
#endif
}

// The outcomes of a comparison, as the bits from `first` on of a LaneMask.
template <class T>
HWY_INLINE LaneMask lanes_where(Mask<T> mask, unsigned first) {
  u8 bits[8];
  hn::StoreMaskBits(Tag<T>(), mask, bits);
  return LaneMask{bits[0]} << first;
}

template <class V, std::size_t... kPart>
HWY_INLINE void store_parts(const Parts<V>& parts, std::byte* slot, LaneMask mask,
                            std::index_sequence<kPart...> /*parts*/) {
  constexpr unsigned kStep = kLanes<V>;
  if (HWY_LIKELY(mask == kAllLanes)) {
    (store_lanes(parts[kPart], slot, kPart * kStep), ...);
  } else {
    (store_lanes(blend(mask, kPart * kStep, parts[kPart], load_lanes<V>(slot, kPart * kStep)), slot,
                 kPart * kStep),
     ...);
  }
}

// Writes the lanes in `mask` to a slot in the frame.
template <class V>
HWY_INLINE void store_warp(const Parts<V>& parts, std::byte* slot, LaneMask mask) {
  store_parts<V>(parts, slot, mask, std::make_index_sequence<kWarpSize / kLanes<V>>());
}

}  // namespace lanewise::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif  // LANEWISE_HAS_VECTORS
#endif  // the guard for each target
