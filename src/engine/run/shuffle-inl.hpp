// Shuffles of a whole warp. collectives.hpp is the reference, and serves the rest.
// Included by vector_handlers.cpp, once for each target.

namespace lanewise::engine::HWY_NAMESPACE {
namespace {

HWY_INLINE Parts<S32> read_source(Slot slot, const std::byte* frame, const u64* uniforms) {
  Parts<S32> parts;
  if (slot.uniform) {
    LANEWISE_EACH_PART(S32) parts[part] = splat<S32>(uniforms[slot.offset]);
  } else {
    LANEWISE_EACH_PART(S32) parts[part] = load_lanes<S32>(frame + slot.offset, lane);
  }
  return parts;
}

// values[from], for kCount parts from kFirst on: a lookup in each, and a tree of selections.
template <unsigned kFirst, unsigned kCount>
HWY_INLINE S32 look_up(const Parts<S32>& values, S32 from) {
  if constexpr (kCount == 1) {
    const S32 within = hn::And(from, splat<S32>(kLanes<S32> - 1));
    return hn::TableLookupLanes(values[kFirst], hn::IndicesFromVec(Tag<s32>(), within));
  } else {
    constexpr unsigned kHalf = kCount / 2;
    const S32 is_upper = hn::ShiftLeft<31 - std::countr_zero(kHalf * kLanes<S32>)>(from);
    return blend(Selector<S32>{is_upper}, look_up<kFirst + kHalf, kHalf>(values, from),
                 look_up<kFirst, kHalf>(values, from));
  }
}

template <Collective kMode>
void shuffle(LANEWISE_HANDLER_PARAMETERS) {
  if (mask != kAllLanes) return;
  const Site& site = context->site_of(op);
  const Parts<S32> values = read_source(site.sources[1], frame, uniforms);
  const Parts<S32> bs = read_source(site.sources[2], frame, uniforms);
  const Parts<S32> cs = read_source(site.sources[3], frame, uniforms);
  const S32 lane_bits = splat<S32>(kWarpSize - 1);
  Parts<S32> results;
  Parts<S32> out_of_range;
  LANEWISE_EACH_PART(S32) {
    const S32 own = hn::Iota(Tag<s32>(), lane);
    const S32 b = hn::And(bs[part], lane_bits);
    const S32 segment = hn::ShiftRight<8>(cs[part]);
    const S32 start = hn::And(own, segment);
    const S32 bound = hn::Or(start, hn::AndNot(segment, hn::And(cs[part], lane_bits)));
    const S32 chosen = kMode == Collective::shuffle_up     ? own - b
                       : kMode == Collective::shuffle_down ? own + b
                       : kMode == Collective::shuffle_butterfly
                           ? hn::Xor(own, b)
                           : hn::Or(start, hn::AndNot(segment, b));
    const Mask<s32> is_outside = kMode == Collective::shuffle_up ? chosen < bound : chosen > bound;
    out_of_range[part] = ones_where<S32>(is_outside);
    results[part] =
        look_up<0, std::tuple_size_v<Parts<S32>>>(values, hn::IfThenElse(is_outside, own, chosen));
  }
  store_warp<S32>(results, frame + op->result, kAllLanes);
  *reinterpret_cast<LaneMask*>(frame + site.results[1].offset) = ~lanes_where<S32>(out_of_range);
}

Handler shuffle_handler(Collective collective) {
  switch (collective) {
    case Collective::shuffle_up: return shuffle<Collective::shuffle_up>;
    case Collective::shuffle_down: return shuffle<Collective::shuffle_down>;
    case Collective::shuffle_butterfly: return shuffle<Collective::shuffle_butterfly>;
    case Collective::shuffle_index: return shuffle<Collective::shuffle_index>;
    default: return nullptr;
  }
}

}  // namespace
}  // namespace lanewise::engine::HWY_NAMESPACE
