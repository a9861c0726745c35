// Makes handlers out of a *kernel*: a function that computes a primitive for one vector of lanes.
// Included once for each target, after hwy/foreach_target.h.
//
// The kernel's types say all there is to say. A source may be a vector, a HalfVector or a Pair to
// match a result of another width, a Selector, a Predicate, or a u32 if it is always a uniform.
// The result may be a vector, a Truth or a Predicate. NaNs in an F32 or F64 result are given their
// defined bits here, so a kernel that has none, or settles them itself, returns integers.
#if defined(LANEWISE_ENGINE_ARITHMETIC_HANDLER_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef LANEWISE_ENGINE_ARITHMETIC_HANDLER_INL
#undef LANEWISE_ENGINE_ARITHMETIC_HANDLER_INL
#else
#define LANEWISE_ENGINE_ARITHMETIC_HANDLER_INL
#endif

#include <cstring>
#include <type_traits>

#include "engine/arithmetic/handler_table.hpp"
#include "engine/arithmetic/lanes-inl.hpp"

#if LANEWISE_HAS_VECTORS
HWY_BEFORE_NAMESPACE();
namespace lanewise::engine::HWY_NAMESPACE {

// A predicate of the whole warp at once.
struct Predicate {
  LaneMask lanes;
};

// The result of a comparison. Inverting it costs one operation a warp, instead of one a vector.
template <class V, bool kInverted = false>
struct Truth {
  using Ones = V;
  static constexpr LaneMask kInversion = kInverted ? kAllLanes : 0;
  Mask<LaneOf<V>> mask;
};

template <class Result>
inline constexpr unsigned kStep = kLanes<Result>;
template <>
inline constexpr unsigned kStep<Predicate> = kWarpSize;
template <class V, bool kInverted>
inline constexpr unsigned kStep<Truth<V, kInverted>> = kLanes<V>;

HWY_INLINE LaneMask load_predicate(const std::byte* slot) {
  LaneMask lanes = 0;
  std::memcpy(&lanes, slot, sizeof lanes);
  return lanes;
}

HWY_INLINE void store_predicate(LaneMask lanes, std::byte* slot, LaneMask mask) {
  if (HWY_UNLIKELY(mask != kAllLanes)) lanes = (lanes & mask) | (load_predicate(slot) & ~mask);
  std::memcpy(slot, &lanes, sizeof lanes);
}

// Where the sources of an operation are.
struct Storage {
  const std::byte* frame;
  const u64* uniforms;
};

// Picks an overload by a type.
template <class T>
inline constexpr const T* kType = nullptr;

// A kernel's argument for the lanes from kFirst on.
template <bool kUniform, unsigned kFirst, class V>
HWY_INLINE V argument(const V* /*type*/, Storage storage, u32 source) {
  if constexpr (!kUniform) return load_lanes<V>(storage.frame + source, kFirst);
  LaneOf<V> value;  // the low bytes, on x86: a broadcast straight from memory
  std::memcpy(&value, storage.uniforms + source, sizeof value);
  return splat<V>(value);
}

template <bool kUniform, unsigned kFirst, class V>
HWY_INLINE Pair<V> argument(const Pair<V>* /*type*/, Storage storage, u32 source) {
  return {argument<kUniform, kFirst>(kType<V>, storage, source),
          argument<kUniform, kFirst + kLanes<V>>(kType<V>, storage, source)};
}

template <bool kUniform, unsigned kFirst>
HWY_INLINE Predicate argument(const Predicate* /*type*/, Storage storage, u32 source) {
  if constexpr (kUniform) return {0 - static_cast<LaneMask>(storage.uniforms[source])};
  return {load_predicate(storage.frame + source)};
}

template <bool kUniform, unsigned kFirst, class V>
HWY_INLINE Selector<V> argument(const Selector<V>* /*type*/, Storage storage, u32 source) {
  return selector<V, kFirst>(argument<kUniform, 0>(kType<Predicate>, storage, source).lanes);
}

template <bool kUniform, unsigned kFirst>
HWY_INLINE u32 argument(const u32* /*type*/, Storage storage, u32 source) {
  static_assert(kUniform);
  return static_cast<u32>(storage.uniforms[source]);
}

// One comparison tells whether either of two vectors has a NaN, but Highway 1.0 does not offer it.
template <class V>
HWY_INLINE Mask<LaneOf<V>> either_is_nan(V a, V b) {
  constexpr bool kSingle = std::is_same_v<V, F32>;
#if HWY_TARGET == HWY_AVX2
  if constexpr (kSingle) return {_mm256_cmp_ps(a.raw, b.raw, _CMP_UNORD_Q)};
  if constexpr (!kSingle) return {_mm256_cmp_pd(a.raw, b.raw, _CMP_UNORD_Q)};
#else
  if constexpr (kSingle) return {_mm_cmpunord_ps(a.raw, b.raw)};
  if constexpr (!kSingle) return {_mm_cmpunord_pd(a.raw, b.raw)};
#endif
}

template <class V, std::size_t... kPair>
HWY_INLINE bool has_nan(const Parts<V>& parts, std::index_sequence<kPair...> /*pairs*/) {
  const V any = (ones_where<V>(either_is_nan(parts[2 * kPair], parts[2 * kPair + 1])) | ...);
  return !hn::AllFalse(hn::DFromV<V>(), hn::MaskFromVec(any));
}

HWY_INLINE F32 canonical(F32 a) {
  return hn::IfThenElse(hn::IsNaN(a), as<F32>(splat<U32>(kCanonicalNan32)), a);
}

template <auto kKernel, class = decltype(kKernel)>
struct Handlers;

template <auto kKernel, class Result, class... Sources>
struct Handlers<kKernel, Result (*)(Sources...)> {
  static constexpr unsigned kAllSources = (1U << sizeof...(Sources)) - 1;
  static constexpr unsigned kParts = kWarpSize / kStep<Result>;

  template <unsigned kUniforms, unsigned kFirst, std::size_t... kSource>
  static HWY_INLINE Result compute(const Op* op, Storage storage,
                                   std::index_sequence<kSource...> /*sources*/) {
    return kKernel(argument<(kUniforms >> kSource & 1) != 0, kFirst>(kType<Sources>, storage,
                                                                     op->sources[kSource])...);
  }

  // Every part is computed before any is stored, so the result may overwrite a source. Returns
  // false, having stored nothing, for a case that is left to the scalar definition.
  template <unsigned kUniforms, std::size_t... kPart>
  static HWY_INLINE bool run_warp(const Op& op, std::byte* frame, const u64* uniforms,
                                  LaneMask mask, LaneMask written,
                                  std::index_sequence<kPart...> /*parts*/) {
    std::array<Result, kParts> parts{compute<kUniforms, kPart * kStep<Result>>(
        &op, {frame, uniforms}, std::index_sequence_for<Sources...>())...};
    std::byte* const slot = frame + op.result;

    if constexpr (std::is_same_v<Result, Predicate>) {
      store_predicate(parts[0].lanes, slot, written);
    } else if constexpr (requires { parts[0].mask; }) {
      using V = typename Result::Ones;
      const LaneMask lanes = lanes_where<V>({ones_where<V>(parts[kPart].mask)...});
      store_predicate(lanes ^ Result::kInversion, slot, written);
    } else {
      // Inactive lanes often hold NaNs, so for them the detour is a few instructions.
      if constexpr (std::is_same_v<Result, F32>) {
        if (HWY_UNLIKELY(has_nan<F32>(parts, std::make_index_sequence<kParts / 2>()))) {
          ((parts[kPart] = canonical(parts[kPart])), ...);
        }
      } else if constexpr (std::is_same_v<Result, F64>) {
        if (HWY_UNLIKELY(has_nan<F64>(parts, std::make_index_sequence<kParts / 2>())) &&
            (lanes_where<F64>({ones_where<F64>(hn::IsNaN(parts[kPart]))...}) & mask) != 0) {
          return false;
        }
      }
      store_warp<Result>(parts, slot, written);
    }
    return true;
  }

  template <Primitive kPrimitive, unsigned kUniforms>
  static void run(LANEWISE_HANDLER_PARAMETERS) {
    if (!run_warp<kUniforms>(*op, frame, uniforms, mask, mask | op->scratch,
                             std::make_index_sequence<kParts>())) {
      return run_by_lane(op, frame, mask, uniforms, context, {kPrimitive, kUniforms});
    }
    LANEWISE_NEXT;
  }

  template <Primitive kPrimitive, unsigned kUniforms>
  static void run_gang(LANEWISE_HANDLER_PARAMETERS) {
    const Op own = *op;  // a copy stays in registers
    std::byte* const end = frame + mask * own.scratch;
    for (std::byte* member = frame; member != end; member += own.scratch) {
      if (!run_warp<kUniforms>(own, member, uniforms, kAllLanes, kAllLanes,
                               std::make_index_sequence<kParts>())) {
        run_member_by_lane(*op, member, uniforms, {kPrimitive, kUniforms});
      }
    }
    LANEWISE_NEXT;
  }
};

// Enters the kernel's handlers for exactly one mix of uniform sources. With narrower vectors, the
// dispatch that gangs save is too small a share to be worth the code.
template <Primitive kPrimitive, auto kKernel, unsigned kUniforms>
void bind_mix(HandlerTable& table) {
  using Made = Handlers<kKernel>;
  auto& handlers = table[static_cast<int>(kPrimitive)];
  handlers[kUniforms] = Made::template run<kPrimitive, kUniforms>;
  if constexpr (HWY_TARGET == HWY_AVX2)
    handlers[kForGangs + kUniforms] = Made::template run_gang<kPrimitive, kUniforms>;
}

inline constexpr unsigned kAnySource = 0b1111;

// Enters a handler for each mix in which only sources in kMayBeUniform are uniforms. A primitive of
// uniforms alone is itself a uniform, and needs none.
template <Primitive kPrimitive, auto kKernel, unsigned kMayBeUniform = kAnySource,
          unsigned kMix = 0>
void bind(HandlerTable& table) {
  if constexpr (kMix < Handlers<kKernel>::kAllSources) {
    if constexpr ((kMix & ~kMayBeUniform) == 0) bind_mix<kPrimitive, kKernel, kMix>(table);
    bind<kPrimitive, kKernel, kMayBeUniform, kMix + 1>(table);
  }
}

}  // namespace lanewise::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif  // LANEWISE_HAS_VECTORS
#endif  // the guard for each target
