// Moving a warp's data between memory and its registers, once an access has been checked. `lowest`
// is the host address of the pattern's lowest lane.
// Included by vector_handlers.cpp, once for each target.

namespace lanewise::engine::HWY_NAMESPACE {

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
HWY_INLINE void load_any(const std::byte* lowest, const Pattern& pattern, std::byte* slot,
                         LaneMask mask) {
  using V = Register<T>;
  Parts<V> parts;
  LANEWISE_EACH_PART(V) parts[part] = gather<T>(lowest, &pattern.offsets[lane]);
  store_warp<V>(parts, slot, mask);
}

template <class T>
HWY_INLINE void store_any(std::byte* lowest, const Pattern& pattern, const std::byte* slot,
                          LaneMask mask) {
  const auto* values = reinterpret_cast<const LaneOf<Register<T>>*>(slot);
  for (const unsigned lane : LanesOf{mask})
    *reinterpret_cast<T*>(lowest + pattern.offsets[lane]) = values[lane];
}

// Where each vector of a register starts in memory, for the shapes that move whole vectors.
template <class T>
using Starts = std::array<u32, kWarpSize / kLanes<Register<T>>>;

template <class T>
HWY_INLINE Starts<T> starts_of(const Pattern& pattern) {
  Starts<T> starts;
  LANEWISE_EACH_PART(Register<T>) starts[part] = pattern.offsets[lane];
  return starts;
}

template <class T, bool kStore>
HWY_INLINE void move_rows(std::byte* lowest, const Starts<T>& starts, std::byte* slot) {
  using V = Register<T>;
  LANEWISE_EACH_PART(V) {
    T* const at = reinterpret_cast<T*>(lowest + starts[part]);
    if constexpr (kStore) hn::StoreU(narrow<T>(load_lanes<V>(slot, lane)), ElementTag<T>(), at);
    if constexpr (!kStore) store_lanes(widen<T>(hn::LoadU(ElementTag<T>(), at)), slot, lane);
  }
}

template <class T>
HWY_INLINE void load_repeats(const std::byte* lowest, const Starts<T>& starts, std::byte* slot,
                             LaneMask mask) {
  using V = Register<T>;
  Parts<V> parts;
  LANEWISE_EACH_PART(V) parts[part] = splat<V>(*reinterpret_cast<const T*>(lowest + starts[part]));
  store_warp<V>(parts, slot, mask);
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

}  // namespace lanewise::engine::HWY_NAMESPACE
