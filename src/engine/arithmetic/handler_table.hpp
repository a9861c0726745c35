// The handlers of one SimdTarget, and the functions that fill them in.
#pragma once

#include <array>
#include <cstdint>

#include "engine/arithmetic/primitive.hpp"

namespace lanewise::engine {

// Indexed by primitive, and then by which of its sources are uniforms, plus kForGangs for a gang.
inline constexpr unsigned kForGangs = 16;
using HandlerTable = std::array<std::array<Handler, 2 * kForGangs>, kPrimitiveCount>;

void add_reference_handlers(HandlerTable& table);

// Replaces the reference's handlers where `target` has vector code.
void add_vector_handlers(SimdTarget target, HandlerTable& table);

// One entry of a table. It fits a register, so that run_by_lane can be reached by a jump.
struct Variant {
  Primitive primitive;
  std::uint16_t uniform_sources;
};

// Runs any variant from its scalar definition: where a vector handler goes with a rare case.
void run_by_lane(LANEWISE_HANDLER_PARAMETERS, Variant variant);

// The same for one warp of a gang, without going on to the next Op.
void run_member_by_lane(const Op& op, std::byte* frame, const std::uint64_t* uniforms,
                        Variant variant);

}  // namespace lanewise::engine
