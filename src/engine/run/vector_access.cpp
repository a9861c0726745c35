#include "engine/run/vector_access.hpp"

#include <cstring>

#include "engine/run/access.hpp"
#include "engine/run/services.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/run/vector_access.cpp"
#include <hwy/foreach_target.h>

#include "engine/run/patterns-inl.hpp"

#if LANEWISE_HAS_VECTORS
HWY_BEFORE_NAMESPACE();
namespace lanewise::engine::HWY_NAMESPACE {
namespace {

#define LANEWISE_ARGUMENTS op, frame, mask, uniforms, context

// The registers that hold elements of type T, and as many such elements as one of them has lanes.
template <class T>
using Register = std::conditional_t<sizeof(T) == 8, U64, U32>;
template <class T>
using ElementTag = hn::Rebind<T, hn::DFromV<Register<T>>>;
template <class T>
using Elements = hn::Vec<ElementTag<T>>;

template <class T>
HWY_INLINE Register<T> widen(Elements<T> elements) {
  if constexpr (sizeof(T) < 4) {
    return hn::PromoteTo(Tag<u32>(), elements);
  } else {
    return elements;
  }
}

template <class T>
HWY_INLINE Elements<T> narrow(Register<T> values) {
  if constexpr (sizeof(T) < 4) {
    return hn::TruncateTo(ElementTag<T>(), values);
  } else {
    return values;
  }
}

HWY_INLINE u64 lowest_address(const Op* op, const u64* uniforms, const Pattern& pattern) {
  return uniforms[op->sources[kBaseSource]] + static_cast<s32>(op->sources[kOffsetSource]) +
         pattern.origin;
}

template <bool kStore>
HWY_INLINE void by_lane(LANEWISE_HANDLER_PARAMETERS) {
  return (kStore ? store_by_lane : load_by_lane)(LANEWISE_ARGUMENTS);
}

// Moving the data. `lowest` is the host address of the pattern's lowest lane.

// The elements of kCount lanes, repeated through a vector. Broadcasts and blends are faster than
// the gather instruction on AMD's processors, and on Intel's since their microcode was made safe.
template <class T, unsigned kCount = kLanes<Register<T>>>
HWY_INLINE Register<T> gather(const std::byte* lowest, const u32* offsets) {
  using V = Register<T>;
  if constexpr (kCount == 1) {
    return splat<V>(*reinterpret_cast<const T*>(lowest + *offsets));
  } else {
    const V lower = gather<T, kCount / 2>(lowest, offsets);
    const V upper = gather<T, kCount / 2>(lowest, offsets + kCount / 2);
    constexpr unsigned kHalfBytes = kCount / 2 * sizeof(LaneOf<V>);
    if constexpr (kHalfBytes == 4) return hn::OddEven(upper, lower);
    if constexpr (kHalfBytes == 8) return as<V>(hn::OddEven(as<U64>(upper), as<U64>(lower)));
    if constexpr (kHalfBytes == 16) return hn::ConcatUpperLower(hn::DFromV<V>(), upper, lower);
  }
}

template <class T>
HWY_NOINLINE void load_scattered(LANEWISE_HANDLER_PARAMETERS) {
  using V = Register<T>;
  const Pattern& pattern = context->pattern_of(op);
  Parts<V> parts;
  LANEWISE_EACH_PART(V) parts[part] = gather<T>(context->lowest, &pattern.offsets[lane]);
  store_warp<V>(parts, frame + op->result, mask | op->scratch);
  LANEWISE_NEXT;
}

template <class T>
HWY_NOINLINE void store_scattered(LANEWISE_HANDLER_PARAMETERS) {
  const Pattern& pattern = context->pattern_of(op);
  std::byte* const lowest = context->lowest;
  const auto* values = reinterpret_cast<const LaneOf<Register<T>>*>(frame + op->result);
  for (const unsigned lane : LanesOf{mask})
    *reinterpret_cast<T*>(lowest + pattern.offsets[lane]) = values[lane];
  LANEWISE_NEXT;
}

// Vectors of 2 or 4 elements. Each lane's vector is copied whole, as access.cpp explains.
template <class T, unsigned kCount>
HWY_NOINLINE void load_vectors(const std::byte* lowest, const Pattern& pattern, const Slot* results,
                               std::byte* frame, LaneMask mask) {
  using V = Register<T>;
  if (pattern.shape == Pattern::Shape::repeats) {
    T groups[kWarpSize / Pattern::kGroup][kCount];
    for (unsigned i = 0; i < std::size(groups); ++i)
      std::memcpy(groups[i], lowest + pattern.offsets[i * Pattern::kGroup], sizeof(groups[i]));
#pragma GCC unroll 4
    for (unsigned i = 0; i < kCount; ++i) {
      Parts<V> parts;
      LANEWISE_EACH_PART(V) parts[part] = splat<V>(groups[lane / Pattern::kGroup][i]);
      store_warp<V>(parts, frame + results[i].offset, mask);
    }
    return;
  }
  const bool is_rows = pattern.shape == Pattern::Shape::rows;
  alignas(64) T packed[kWarpSize][kCount];
  for (unsigned lane = 0; lane < kWarpSize && !is_rows; ++lane)
    std::memcpy(packed[lane], lowest + pattern.offsets[lane], sizeof(packed[lane]));
  for (unsigned lane = 0; lane < kWarpSize; lane += kLanes<V>) {
    const T* from =
        is_rows ? reinterpret_cast<const T*>(lowest + pattern.offsets[lane]) : packed[lane];
    Elements<T> elements[kCount];
    if constexpr (kCount == 2) {
      hn::LoadInterleaved2(ElementTag<T>(), from, elements[0], elements[1]);
    } else {
      hn::LoadInterleaved4(ElementTag<T>(), from, elements[0], elements[1], elements[2],
                           elements[3]);
    }
#pragma GCC unroll 4
    for (unsigned i = 0; i < kCount; ++i) {
      std::byte* slot = frame + results[i].offset;
      const V values = widen<T>(elements[i]);
      store_lanes(mask == kAllLanes ? values : blend(mask, lane, values, load_lanes<V>(slot, lane)),
                  slot, lane);
    }
  }
}

template <class T, unsigned kCount>
HWY_NOINLINE void store_vectors(std::byte* lowest, const Pattern& pattern, const Slot* data,
                                const std::byte* frame, LaneMask mask) {
  using V = Register<T>;
  const bool is_rows = pattern.shape == Pattern::Shape::rows;
  alignas(64) T packed[kWarpSize][kCount];
  for (unsigned lane = 0; lane < kWarpSize; lane += kLanes<V>) {
    T* to = is_rows ? reinterpret_cast<T*>(lowest + pattern.offsets[lane]) : packed[lane];
    const auto element = [&](unsigned i) HWY_ATTR {
      return narrow<T>(load_lanes<V>(frame + data[i].offset, lane));
    };
    if constexpr (kCount == 2) {
      hn::StoreInterleaved2(element(0), element(1), ElementTag<T>(), to);
    } else {
      hn::StoreInterleaved4(element(0), element(1), element(2), element(3), ElementTag<T>(), to);
    }
  }
  if (is_rows) return;
  for (const unsigned lane : LanesOf{mask})
    std::memcpy(lowest + pattern.offsets[lane], packed[lane], sizeof(packed[lane]));
}

template <class T, unsigned kCount, bool kStore>
HWY_NOINLINE void move_vectors(LANEWISE_HANDLER_PARAMETERS) {
  const Site& site = context->site_of(op);
  if constexpr (kStore) {
    store_vectors<T, kCount>(context->lowest, context->pattern_of(op), &site.sources[Access::kData],
                             frame, mask);
  } else {
    load_vectors<T, kCount>(context->lowest, context->pattern_of(op), site.results.data(), frame,
                            mask | op->scratch);
  }
  LANEWISE_NEXT;
}

// The common shapes are moved in place. The others have handlers of their own, so that the
// registers that they need are saved only for them.
template <class T, unsigned kCount, bool kStore>
HWY_INLINE void move_and_go_on(std::byte* lowest, const Pattern& pattern,
                               LANEWISE_HANDLER_PARAMETERS) {
  using V = Register<T>;
  if constexpr (kCount > 1) {
    context->lowest = lowest;
    return move_vectors<T, kCount, kStore>(LANEWISE_ARGUMENTS);
  }
  const auto at = [&](unsigned lane) {
    return reinterpret_cast<T*>(lowest + pattern.offsets[lane]);
  };
  const bool is_rows = pattern.shape == Pattern::Shape::rows;
  if (HWY_UNLIKELY(!is_rows && (kStore || pattern.shape != Pattern::Shape::repeats))) {
    context->lowest = lowest;
    return (kStore ? store_scattered<T> : load_scattered<T>)(LANEWISE_ARGUMENTS);
  }
  std::byte* const slot = frame + op->result;
  if constexpr (kStore) {
    LANEWISE_EACH_PART(V)
    hn::StoreU(narrow<T>(load_lanes<V>(slot, lane)), ElementTag<T>(), at(lane));
  } else if (is_rows) {  // all lanes are active
    LANEWISE_EACH_PART(V) store_lanes(widen<T>(hn::LoadU(ElementTag<T>(), at(lane))), slot, lane);
  } else {
    Parts<V> parts;
    LANEWISE_EACH_PART(V) parts[part] = splat<V>(*at(lane));
    store_warp<V>(parts, slot, mask | op->scratch);
  }
  LANEWISE_NEXT;
}

// What a handler does not know yet is worked out by these, which then start it again.

HWY_NOINLINE bool remember_region(const Op* op, const u64* uniforms, Context* context,
                                  bool is_store) {
  const Access& access = context->site_of(op).access;
  const Pattern& pattern = context->pattern_of(op);
  const u64 address = lowest_address(op, uniforms, pattern);
  if (pattern.span == Pattern::kUnbounded) return false;
  const std::optional<Region> region = find_region(*context, address, access.space, is_store);
  if (!region || region->kind == MemoryKind::heap ||
      address + pattern.span + access.bytes() > region->end())
    return false;
  SiteState& state = context->sites[op->sources[kSiteSource]];
  state.begin = region->begin;
  state.size = region->size;
  return true;
}

template <bool kStore>
HWY_NOINLINE void find_region_and_retry(LANEWISE_HANDLER_PARAMETERS) {
  if (remember_region(op, uniforms, context, kStore)) return op->handler(LANEWISE_ARGUMENTS);
  return by_lane<kStore>(LANEWISE_ARGUMENTS);
}

template <CountedSpace kSpace, bool kStore>
HWY_NOINLINE void find_cost_and_retry(LANEWISE_HANDLER_PARAMETERS) {
  Pattern& pattern = context->pattern_of(op);
  const unsigned start = lowest_address(op, uniforms, pattern) % kSectorBytes;
  const unsigned bytes = context->site_of(op).access.bytes();
  if ((start & (bytes - 1)) != 0) return by_lane<kStore>(LANEWISE_ARGUMENTS);
  pattern.costs[kSpace][start] =
      kSpace == kGlobalTraffic
          ? pack_request(count_sectors(pattern, start),
                         divide_up<unsigned>(pattern.wanted_bytes, kSectorBytes))
          : pack_request(count_wavefronts(pattern, start % kBankBytes, bytes),
                         divide_up<unsigned>(pattern.wanted_bytes, kWavefrontBytes));
  return op->handler(LANEWISE_ARGUMENTS);
}

HWY_NOINLINE void flush_and_retry(LANEWISE_HANDLER_PARAMETERS) {
  context->flush_traffic(op->sources[kSiteSource]);
  return op->handler(LANEWISE_ARGUMENTS);
}

// The handlers of each space.

template <CountedSpace kSpace, class T, unsigned kCount, bool kStore>
HWY_NOINLINE void access(LANEWISE_HANDLER_PARAMETERS) {
  constexpr unsigned kBytes = sizeof(T) * kCount;
  const Pattern& pattern = context->pattern_of(op);
  SiteState& state = context->sites[op->sources[kSiteSource]];
  u64 address = lowest_address(op, uniforms, pattern);
  if constexpr (kSpace == kSharedTraffic) {
    address %= kWindowBytes;
    if (HWY_UNLIKELY(address + pattern.span + kBytes > context->shared_bytes))
      return by_lane<kStore>(LANEWISE_ARGUMENTS);
  } else {
    const u64 offset = address - state.begin;
    if (HWY_UNLIKELY(offset >= state.size || offset + pattern.span + kBytes > state.size))
      return find_region_and_retry<kStore>(LANEWISE_ARGUMENTS);
  }
  const PackedTraffic cost = pattern.costs[kSpace][address % kSectorBytes];
  if (HWY_UNLIKELY(cost == 0)) return find_cost_and_retry<kSpace, kStore>(LANEWISE_ARGUMENTS);
  if (HWY_UNLIKELY(state.traffic[kSpace] >= kSignBit)) return flush_and_retry(LANEWISE_ARGUMENTS);
  state.traffic[kSpace] += cost;
  std::byte* const lowest =
      kSpace == kSharedTraffic ? context->shared + address : reinterpret_cast<std::byte*>(address);
  if constexpr (kSpace == kGlobalTraffic) {
    // A warp's work fills the host's reorder buffer, so a miss overlaps with no other. What lies a
    // little further on is what the next warp, block or iteration is likely to want.
    for (unsigned line = 0; line < std::max(kWarpSize * kBytes / 64, 1U); ++line)
      __builtin_prefetch(lowest + (2 * kWarpSize * kBytes + 64 * line));
  }
  return move_and_go_on<T, kCount, kStore>(lowest, pattern, LANEWISE_ARGUMENTS);
}

// One element for each lane, at one offset in local memory: a row, or two for 64 bits.
template <class T, bool kStore>
HWY_INLINE void move_row(std::byte* row, unsigned byte, std::byte* slot, LaneMask mask) {
  constexpr unsigned kRowBytes = sizeof(PerLane<u32>);
  Parts<U32> words;
  if constexpr (sizeof(T) == 8 && kStore) {
    Parts<U32> high_words;
    LANEWISE_EACH_PART(U32) {
      const U32 lower = load_lanes<U32>(slot, 2 * lane);
      const U32 upper = load_lanes<U32>(slot, 2 * lane + kLanes<U32>);
      words[part] = hn::ConcatEven(Tag<u32>(), upper, lower);
      high_words[part] = hn::ConcatOdd(Tag<u32>(), upper, lower);
    }
    store_warp<U32>(words, row, mask);
    store_warp<U32>(high_words, row + kRowBytes, mask);
  } else if constexpr (sizeof(T) == 8) {
    Parts<U64> values;
    const auto half = [](const std::byte* from, unsigned lane) HWY_ATTR {
      return hn::PromoteTo(Tag<u64>(), load_lanes<HalfVector<u32>>(from, lane));
    };
    LANEWISE_EACH_PART(U64)
    values[part] = hn::Or(half(row, lane), hn::ShiftLeft<32>(half(row + kRowBytes, lane)));
    store_warp<U64>(values, slot, mask);
  } else {
    const int shift = sizeof(T) == 4 ? 0 : 8 * byte;
    const U32 field = splat<U32>(u32{static_cast<T>(~0U)} << shift);
    LANEWISE_EACH_PART(U32) {
      const U32 memory = load_lanes<U32>(row, lane);
      words[part] = kStore
                        ? hn::IfVecThenElse(
                              field, hn::ShiftLeftSame(load_lanes<U32>(slot, lane), shift), memory)
                        : hn::ShiftRightSame(hn::And(memory, field), shift);
    }
    store_warp<U32>(words, kStore ? row : slot, mask);
  }
}

// Lanes at different offsets are left to the code for single lanes.
template <class T, bool kStore>
HWY_NOINLINE void access_local(LANEWISE_HANDLER_PARAMETERS) {
  const Site& site = context->site_of(op);
  const Pattern& pattern = context->pattern_of(op);
  const Activation& activation = *context->activation;
  const unsigned bytes = site.access.bytes();
  const u64 address = (lowest_address(op, uniforms, pattern) +
                       (site.access.space == AccessSpace::frame ? activation.local_start : 0)) %
                      kWindowBytes;
  if (HWY_UNLIKELY(pattern.span != 0 || address + bytes > activation.local_end ||
                   (address & (bytes - 1)) != 0)) {
    return by_lane<kStore>(LANEWISE_ARGUMENTS);
  }
  constexpr unsigned kLanesInSector = kSectorBytes / kBankBytes;
  const unsigned words = divide_up(bytes, kBankBytes);
  const LaneMask sectors =
      (mask | ((mask & 0x7F7F7F7F) + 0x7F7F7F7F)) & 0x80808080;  // a bit for each
  context->count(site.access, kLocalTraffic,
                 {1, words * hwy::PopCount(sectors),
                  words * divide_up<unsigned>(hwy::PopCount(mask), kLanesInSector)});
  for (unsigned i = 0; i < site.access.elements; ++i) {
    const u64 at = address + i * sizeof(T);
    const Slot slot = kStore ? site.sources[Access::kData + i] : site.results[i];
    move_row<T, kStore>(reinterpret_cast<std::byte*>(&context->warp->local[at / kBankBytes]),
                        at % kBankBytes, frame + slot.offset, kStore ? mask : mask | op->scratch);
  }
  LANEWISE_NEXT;
}

template <class T, unsigned kCount, bool kStore>
void access_generic(LANEWISE_HANDLER_PARAMETERS) {
  const u64 address = lowest_address(op, uniforms, context->pattern_of(op));
  if (address - kSharedWindow < kWindowBytes)
    return access<kSharedTraffic, T, kCount, kStore>(LANEWISE_ARGUMENTS);
  if (address - kLocalWindow < kWindowBytes) return access_local<T, kStore>(LANEWISE_ARGUMENTS);
  return access<kGlobalTraffic, T, kCount, kStore>(LANEWISE_ARGUMENTS);
}

void lane_id(LANEWISE_HANDLER_PARAMETERS) {
  const U32 addend = splat<U32>(uniforms[op->sources[kBaseSource]]);
  Parts<U32> parts;
  LANEWISE_EACH_PART(U32)
  parts[part] = addend + hn::Load(Tag<u32>(), &context->lane_ids->values[op->sources[0]][lane]);
  store_warp<U32>(parts, frame + op->result, mask | op->scratch);
  LANEWISE_NEXT;
}

template <class T, unsigned kCount, bool kStore>
Handler handler_in(AccessSpace space) {
  if (space == AccessSpace::generic) return access_generic<T, kCount, kStore>;
  return space == AccessSpace::shared ? access<kSharedTraffic, T, kCount, kStore>
                                      : access<kGlobalTraffic, T, kCount, kStore>;
}

template <class T, bool kStore>
Handler handler_of(const Access& access) {
  if (access.space >= AccessSpace::local) return access_local<T, kStore>;
  switch (access.elements) {
    case 1: return handler_in<T, 1, kStore>(access.space);
    case 2: return handler_in<T, 2, kStore>(access.space);
    case 4: return handler_in<T, 4, kStore>(access.space);
    default: return nullptr;
  }
}

template <bool kStore>
Handler access_handler(const Access& access) {
  switch (access.element_bytes) {
    case 1: return handler_of<u8, kStore>(access);
    case 2: return handler_of<u16, kStore>(access);
    case 4: return handler_of<u32, kStore>(access);
    default: return handler_of<u64, kStore>(access);
  }
}

const AccessHandlers* access_handlers() {
  static constexpr AccessHandlers kHandlers{access_handler<false>,
                                            access_handler<true>,
                                            probe_32<true>,
                                            probe_32<false>,
                                            probe_64,
                                            lane_id};
  return &kHandlers;
}

}  // namespace
}  // namespace lanewise::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif  // LANEWISE_HAS_VECTORS

#if HWY_ONCE
namespace lanewise::engine {
namespace {

const AccessHandlers* handlers_for([[maybe_unused]] SimdTarget target) {
  const AccessHandlers* (*get)() = LANEWISE_FOR_TARGET(target, access_handlers);
  return get == nullptr ? nullptr : get();
}

}  // namespace

Handler find_access_handler(const Access& access, bool is_store, SimdTarget target) {
  const AccessHandlers* handlers = handlers_for(target);
  return handlers == nullptr || access.partial
             ? nullptr
             : (is_store ? handlers->store : handlers->load)(access);
}

Handler find_probe_handler(Width index, bool is_signed, SimdTarget target) {
  const AccessHandlers& handlers = *handlers_for(target);
  return index == Width::b64 ? handlers.probe_64
         : is_signed         ? handlers.probe_signed
                             : handlers.probe_unsigned;
}

Handler find_lane_id_handler(SimdTarget target) {
  const AccessHandlers* handlers = handlers_for(target);
  return handlers == nullptr ? services::lane_id : handlers->lane_id;
}

}  // namespace lanewise::engine
#endif  // HWY_ONCE
