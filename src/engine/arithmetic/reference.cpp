// Binds each row of primitives.def to its scalar definition, and runs those a lane at a time.
#include <bit>
#include <cstring>
#include <functional>
#include <utility>

#include "engine/arithmetic/handler_table.hpp"
#include "engine/arithmetic/scalar_approximate.hpp"
#include "engine/arithmetic/scalar_convert.hpp"
#include "engine/arithmetic/scalar_float.hpp"
#include "engine/arithmetic/scalar_integer.hpp"

namespace lanewise::engine {
namespace {

using enum Width;

template <class T>
constexpr Width kWidthOf = std::is_same_v<T, bool> ? b1
                           : sizeof(T) == 8        ? b64
                                                   : b32;

template <auto kDefinition, class = decltype(std::function(kDefinition))>
struct Definition;

// Gives a typed definition its widths, and the signature of a ScalarFunction.
template <auto kDefinition, class Result, class... Sources>
struct Definition<kDefinition, std::function<Result(Sources...)>> {
  static u64 on_bits(u64 a, u64 b, u64 c, u64 d) {
    const u64 sources[] = {a, b, c, d};
    return [&]<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
      return to_bits(kDefinition(from_bits<std::decay_t<Sources>>(sources[kIndex])...));
    }(std::index_sequence_for<Sources...>());
  }

  static constexpr PrimitiveInfo named(std::string_view name) {
    return {name, kWidthOf<Result>, {kWidthOf<std::decay_t<Sources>>...}, on_bits};
  }
};

constexpr auto kPrimitives = [] {
  using namespace scalar;
  return std::array<PrimitiveInfo, kPrimitiveCount>{
#define PRIMITIVE(name, ...) Definition<__VA_ARGS__>::named(#name),
#include "engine/arithmetic/primitives.def"
  };
}();

template <class T>
T load(const std::byte* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

template <class T>
void store(std::byte* address, T value) {
  std::memcpy(address, &value, sizeof value);
}

[[gnu::always_inline]] inline u64 read_lane(const std::byte* slot, Width width, unsigned lane) {
  switch (width) {
    case b1: return load<LaneMask>(slot) >> lane & 1;
    case b32: return load<u32>(slot + lane * sizeof(u32));
    case b64: return load<u64>(slot + lane * sizeof(u64));
    case none: break;
  }
  return 0;
}

[[gnu::always_inline]] inline void write_lane(std::byte* slot, Width width, unsigned lane,
                                              u64 value) {
  if (width == b64) return store(slot + lane * sizeof(u64), value);
  if (width == b32) return store(slot + lane * sizeof(u32), static_cast<u32>(value));
  const LaneMask others = load<LaneMask>(slot) & ~(LaneMask{1} << lane);
  store(slot, others | static_cast<LaneMask>(value) << lane);
}

// Inlined into each handler, where the primitive is a constant and the switches on widths vanish.
[[gnu::always_inline]] inline void run_lanes(const PrimitiveInfo& primitive,
                                             unsigned uniform_sources, const Op op,
                                             std::byte* frame, LaneMask mask, const u64* uniforms) {
  for (; mask != 0; mask &= mask - 1) {
    const unsigned lane = std::countr_zero(mask);
    const auto source = [&](unsigned i) __attribute__((always_inline)) {
      if ((uniform_sources >> i & 1) != 0) return uniforms[op.sources[i]];
      return read_lane(frame + op.sources[i], primitive.sources[i], lane);
    };
    write_lane(frame + op.result, primitive.result, lane,
               primitive.scalar(source(0), source(1), source(2), source(3)));
  }
}

template <Primitive kPrimitive, unsigned kUniformSources>
void reference_handler(LANEWISE_HANDLER_PARAMETERS) {
  run_lanes(kPrimitives[static_cast<int>(kPrimitive)], kUniformSources, *op, frame, mask, uniforms);
  LANEWISE_NEXT;
}

template <Primitive kPrimitive, unsigned kUniformSources>
void bind_reference(HandlerTable& table) {
  table[static_cast<int>(kPrimitive)][kUniformSources] =
      reference_handler<kPrimitive, kUniformSources>;
}

}  // namespace

const PrimitiveInfo& info(Primitive primitive) { return kPrimitives[static_cast<int>(primitive)]; }

void run_by_lane(LANEWISE_HANDLER_PARAMETERS, Variant variant) {
  run_lanes(info(variant.primitive), variant.uniform_sources, *op, frame, mask, uniforms);
  LANEWISE_NEXT;
}

void run_member_by_lane(const Op& op, std::byte* frame, const std::uint64_t* uniforms,
                        Variant variant) {
  run_lanes(info(variant.primitive), variant.uniform_sources, op, frame, kAllLanes, uniforms);
}

void add_reference_handlers(HandlerTable& table) {
#define PRIMITIVE(name, ...) bind_reference<Primitive::name, 0>(table);
#include "engine/arithmetic/primitives.def"
  bind_reference<Primitive::copy_1, 1>(table);
  bind_reference<Primitive::copy_32, 1>(table);
  bind_reference<Primitive::copy_64, 1>(table);
}

}  // namespace lanewise::engine
