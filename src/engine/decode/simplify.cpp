#include "engine/decode/simplify.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "engine/decode/liveness.hpp"

namespace lanewise::engine {
namespace {

constexpr std::uint64_t kMaxScale = 1 << 16;

// Adds a uniform term of the index to the base.
void move_to_base(Micro& micro, const Access& access, Value term, Uniforms& uniforms) {
  if (term.width == Width::b32) {
    term =
        uniforms.apply(access.signed_index ? Primitive::sign_extend_32 : Primitive::zero_extend_32,
                       std::array{term});
  }
  if (access.scale != 1)
    term = uniforms.apply(Primitive::mul_64,
                          std::array{term, uniforms.constant(access.scale, Width::b64)});
  Value& base = micro.sources[Access::kBase];
  base = uniform_index(base) == kZero ? term
                                      : uniforms.apply(Primitive::add_64, std::array{base, term});
}

// One pass over the segments, in an order that meets a stable value's write before its reads.
class Propagation {
 public:
  Propagation(MicroFunction& function, Uniforms& uniforms, std::vector<Site>& sites)
      : function_(function),
        uniforms_(uniforms),
        sites_(sites),
        lifetimes_(find_lifetimes(function)),
        writes_(lifetimes_.size()) {}

  void run(const std::vector<SegmentId>& order) {
    for (const SegmentId id : order) {
      segment_start_ = time_ + 1;
      for (Micro& micro : function_.segments[id].micros) visit(micro);
    }
  }

 private:
  struct Write {
    const Micro* micro = nullptr;  // of a stable value only
    std::uint32_t time = 0;        // of the latest write
  };

  // An index as `rest * factor + term`.
  struct Linear {
    Value rest;
    std::uint64_t factor = 1;
    std::optional<Value> term;
  };

  void visit(Micro& micro) {
    ++time_;
    for (Value& source : micro.sources) {
      for (const Micro* write = primitive_of(source);
           write != nullptr && is_copy(*write) && still_holds(write->sources[0], source);
           write = primitive_of(source)) {
        source = write->sources[0];
      }
    }
    if (micro.kind == Micro::Kind::primitive && std::ranges::all_of(micro.sources, is_uniform)) {
      micro = make_copy(micro.results[0], uniforms_.apply(micro.primitive, micro.sources));
    }
    if (micro.kind == Micro::Kind::primitive) fold_thread_index(micro);
    if (is_access(micro)) fold_address(micro, sites_[micro.site].access);
    for (const Value result : micro.results) {
      writes_[result.id] = {lifetimes_[result.id].is_stable() ? &micro : nullptr, time_};
    }
  }

  // The usual blockIdx.x * blockDim.x + threadIdx.x becomes one operation.
  void fold_thread_index(Micro& micro) {
    if (micro.primitive == Primitive::mad_32 && uniform_sources(micro) == 0b011) {
      micro.sources = {micro.sources[2],
                       uniforms_.apply(Primitive::mul_32, std::span(micro.sources).first(2))};
      micro.primitive = Primitive::add_32;
    }
    const std::optional<Linear> sum =
        micro.primitive == Primitive::add_32 ? as_linear(micro, true) : std::nullopt;
    const Micro* id = sum ? writes_[sum->rest.id].micro : nullptr;
    if (id == nullptr || id->kind != Micro::Kind::lane_id) return;
    sites_.push_back({.number = sites_[id->site].number});
    micro = {
        .kind = Micro::Kind::lane_id,
        .results = micro.results,
        .sources = {uniforms_.apply(Primitive::add_32, std::array{id->sources[0], *sum->term})},
        .site = static_cast<std::uint32_t>(sites_.size() - 1)};
  }

  const Micro* primitive_of(Value value) const {
    const Micro* micro = is_uniform(value) ? nullptr : writes_[value.id].micro;
    return micro != nullptr && micro->kind == Micro::Kind::primitive ? micro : nullptr;
  }

  // Whether `source` is now what it was when the stable value `user` was computed from it.
  bool still_holds(Value source, Value user) const {
    if (is_uniform(source) || lifetimes_[source.id].is_stable()) return true;
    return writes_[user.id].time >= segment_start_ &&
           writes_[source.id].time < writes_[user.id].time;
  }

  // Arithmetic in 32 bits wraps round, so it folds only into addresses that do too.
  std::optional<Linear> as_linear(const Micro& micro, bool wraps) const {
    using enum Primitive;
    if (micro.results[0].width == Width::b32 && !wraps) return std::nullopt;
    if (micro.primitive == sign_extend_32 || micro.primitive == zero_extend_32)
      return Linear{micro.sources[0]};
    if (micro.sources.size() < 2) return std::nullopt;
    const bool is_shift = micro.primitive == shl_32 || micro.primitive == shl_64;
    const bool swap = is_uniform(micro.sources[0]) && !is_shift;
    const Value rest = micro.sources[swap ? 1 : 0];
    const Value other = micro.sources[swap ? 0 : 1];
    if (!is_uniform(other) || is_uniform(rest)) return std::nullopt;
    const std::uint64_t number = uniforms_.constant_of(other).value_or(kMaxScale + 1);
    switch (micro.primitive) {
      case add_32:
      case add_64: return Linear{rest, 1, other};
      case shl_32:
      case shl_64: return Linear{rest, std::uint64_t{1} << std::min<std::uint64_t>(number, 32)};
      case mul_32:
      case mul_64:
      case mul_wide_s32:
      case mul_wide_u32: return Linear{rest, number};
      case mad_32:
        return is_uniform(micro.sources[2]) ? std::optional(Linear{rest, number, micro.sources[2]})
                                            : std::nullopt;
      default: return std::nullopt;
    }
  }

  void fold_address(Micro& micro, Access& access) {
    Value& index = micro.sources[Access::kIndex];
    while (const Micro* write = primitive_of(index)) {
      const std::optional<Linear> linear = as_linear(*write, access.wraps());
      if (!linear || linear->factor == 0 || linear->factor > kMaxScale / access.scale ||
          !still_holds(linear->rest, index))
        return;
      if (linear->term) move_to_base(micro, access, *linear->term, uniforms_);
      access.scale *= linear->factor;
      access.signed_index |= write->primitive == Primitive::mul_wide_s32 ||
                             write->primitive == Primitive::sign_extend_32;
      index = linear->rest;
    }
  }

  MicroFunction& function_;
  Uniforms& uniforms_;
  std::vector<Site>& sites_;
  std::vector<Lifetime> lifetimes_;
  std::vector<Write> writes_;
  std::uint32_t time_ = 0;
  std::uint32_t segment_start_ = 0;
};

std::vector<std::uint32_t> count_reads(const MicroFunction& function) {
  std::vector<std::uint32_t> reads(function.widths.size());
  for (const MicroSegment& segment : function.segments) {
    for (const Micro& micro : segment.micros) {
      for (const Value source : micro.sources) {
        if (!is_uniform(source)) ++reads[source.id];
      }
    }
  }
  return reads;
}

// A pure operation without results is one that has been removed.
void erase_removed(MicroSegment& segment) {
  std::erase_if(segment.micros,
                [](const Micro& micro) { return is_pure(micro) && micro.results.empty(); });
}

void remove_unused(MicroSegment& segment, std::vector<std::uint32_t>& reads) {
  for (auto micro = segment.micros.rbegin(); micro != segment.micros.rend(); ++micro) {
    if (!is_pure(*micro) || reads[micro->results[0].id] != 0) continue;
    for (const Value source : micro->sources) {
      if (!is_uniform(source)) --reads[source.id];
    }
    micro->results.clear();
  }
  erase_removed(segment);
}

// Turns `t = ...; r = t` into `r = ...`.
void coalesce_copies(MicroFunction& function, const std::vector<std::uint32_t>& reads) {
  struct Mention {
    std::uint32_t time = 0;
    Value* written = nullptr;  // the result that wrote it then, if that was a write
  };
  std::vector<Mention> latest(function.widths.size());
  std::uint32_t time = 0;
  for (MicroSegment& segment : function.segments) {
    const std::uint32_t start = time + 1;
    for (Micro& micro : segment.micros) {
      ++time;
      if (is_copy(micro) && !is_uniform(micro.sources[0]) && reads[micro.sources[0].id] == 1) {
        const Mention from = latest[micro.sources[0].id];
        Mention& to = latest[micro.results[0].id];
        if (from.written != nullptr && from.time >= start &&
            (to.time < from.time || (to.time == from.time && to.written == nullptr))) {
          *from.written = micro.results[0];
          to = {time};
          micro.results.clear();
          continue;
        }
      }
      for (const Value source : micro.sources) {
        if (!is_uniform(source)) latest[source.id] = {time};
      }
      for (Value& result : micro.results) latest[result.id] = {time, &result};
    }
    erase_removed(segment);
  }
}

}  // namespace

unsigned uniform_sources(const Micro& micro) {
  unsigned bits = 0;
  for (std::size_t i = 0; i < micro.sources.size(); ++i)
    bits |= is_uniform(micro.sources[i]) ? 1U << i : 0;
  return bits;
}

void simplify(MicroFunction& function, Uniforms& uniforms, std::vector<Site>& sites) {
  const std::vector<SegmentId> order = graph::reverse_postorder(function.graph());
  std::vector<bool> reachable(function.segments.size());
  for (const SegmentId id : order) reachable[id] = true;
  for (SegmentId id = 0; id < function.segments.size(); ++id) {
    MicroSegment& segment = function.segments[id];
    if (!reachable[id])
      segment = {{{.kind = Micro::Kind::exit, .site = segment.micros.back().site}},
                 Exit::trap,
                 false,
                 false,
                 {},
                 segment.run};
  }
  Propagation(function, uniforms, sites).run(order);
  std::vector<std::uint32_t> reads = count_reads(function);
  for (auto id = order.rbegin(); id != order.rend(); ++id)
    remove_unused(function.segments[*id], reads);
  coalesce_copies(function, reads);
}

void legalize(MicroFunction& function, Uniforms& uniforms, std::vector<Site>& sites,
              SimdTarget target) {
  for (MicroSegment& segment : function.segments) {
    std::vector<Micro> micros;
    micros.reserve(segment.micros.size());
    const auto spread = [&](Value& source) {
      if (!is_uniform(source)) return;
      micros.push_back(make_copy(function.new_value(source.width), source));
      source = micros.back().results[0];
    };
    for (Micro& micro : segment.micros) {
      if (is_access(micro) && is_uniform(micro.sources[Access::kIndex])) {
        const Value index =
            std::exchange(micro.sources[Access::kIndex], uniforms.constant(0, Width::b64));
        move_to_base(micro, sites[micro.site].access, index, uniforms);
      }
      for (std::size_t i = 0; i < micro.sources.size(); ++i) {
        const bool needs_lanes =
            micro.kind == Micro::Kind::primitive
                ? find_handler(micro.primitive, uniform_sources(micro), target) == nullptr
            : micro.kind == Micro::Kind::store ? i >= Access::kData
            : micro.kind == Micro::Kind::exit  ? segment.exit == Exit::branch
                                               : micro.kind == Micro::Kind::narrow;
        if (needs_lanes) spread(micro.sources[i]);
      }
      micros.push_back(std::move(micro));
    }
    segment.micros = std::move(micros);
  }
}

}  // namespace lanewise::engine
