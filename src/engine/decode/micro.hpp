// The decoder's own form of a function, between PTX and Ops: segments of micro-operations on any
// number of values.
#pragma once

#include <cstdint>
#include <vector>

#include "engine/arithmetic/lowering.hpp"
#include "engine/code.hpp"
#include "graph/graph.hpp"

namespace lanewise::engine {

using SegmentId = graph::Node;

// A Value's id is an index into MicroFunction::widths, or with this bit, among the uniforms.
inline constexpr std::uint32_t kUniformBit = 1U << 31;
constexpr bool is_uniform(Value value) { return (value.id & kUniformBit) != 0; }
constexpr std::uint32_t uniform_index(Value value) { return value.id & ~kUniformBit; }

// A micro-operation writes its results in all the lanes that run it.
struct Micro {
  enum class Kind : std::uint8_t {
    primitive,
    lane_id,  // plus its source, a uniform
    load,
    store,
    atomic,
    narrow,  // up to the next `widen`, only the lanes where its source holds run
    widen,
    service,  // `handler` does the work, and finds its operands in its site
    report,   // a service that runs only in blocks with listeners
    exit,     // the last of every segment
  };

  Kind kind = Kind::primitive;
  Primitive primitive = Primitive::copy_32;
  std::vector<Value> results;
  std::vector<Value> sources;
  std::uint32_t site = ptx::kNone;
  Handler handler = nullptr;
};

struct MicroSegment {
  std::vector<Micro> micros;
  Exit exit = Exit::jump;
  bool may_race = false;
  bool negated = false;               // a branch is taken where its predicate is false
  std::vector<SegmentId> successors;  // a branch's are `next`, then `taken`
  CountLayout::Run run;
};

struct MicroFunction {
  std::vector<Width> widths;
  std::vector<MicroSegment> segments;  // in program order; the first is the entry

  Value new_value(Width width) {
    widths.push_back(width);
    return {static_cast<std::uint32_t>(widths.size() - 1), width};
  }

  graph::Graph graph() const {
    graph::Graph successors;
    successors.reserve(segments.size());
    for (const MicroSegment& segment : segments) successors.push_back(segment.successors);
    return successors;
  }
};

constexpr Primitive copy_of(Width width) {
  return width == Width::b1    ? Primitive::copy_1
         : width == Width::b32 ? Primitive::copy_32
                               : Primitive::copy_64;
}

inline Micro make_copy(Value to, Value from) {
  return {Micro::Kind::primitive, copy_of(to.width), {to}, {from}};
}

inline bool is_pure(const Micro& micro) {
  return micro.kind == Micro::Kind::primitive || micro.kind == Micro::Kind::lane_id;
}

inline bool is_access(const Micro& micro) {
  return micro.kind == Micro::Kind::load || micro.kind == Micro::Kind::store ||
         micro.kind == Micro::Kind::atomic;
}

inline bool is_copy(const Micro& micro) {
  return micro.kind == Micro::Kind::primitive && micro.primitive == copy_of(micro.results[0].width);
}

}  // namespace lanewise::engine
