// Loads, stores and shuffles as vector code.
//
// A *probe* brings a Pattern up to date with an index register. The accesses through that index
// then need a few scalar operations to check and count, and move their data in the way that the
// pattern's shape allows. Whatever does not fit goes to the handlers of access.hpp.
#pragma once

#include "engine/code.hpp"

namespace lanewise::engine {

// Op::sources of a probe, beside kPatternSource.
inline constexpr unsigned kIndexSource = 1;
inline constexpr unsigned kScaleSource = 2;
inline constexpr unsigned kBytesSource = 3;
// Of an access, beside kPatternSource and kSiteSource. Op::result is the first element's slot, for
// a store too.
inline constexpr unsigned kBaseSource = 2;
inline constexpr unsigned kOffsetSource = 3;

struct HandlerPair {
  Handler warp = nullptr;
  Handler gang = nullptr;  // null if the warps of a gang each run the other
};

// What the code of one target offers.
struct VectorHandlers {
  // On every target. The Op's first source is the LaneId, and at kBaseSource is a uniform to add.
  HandlerPair lane_id;
  // Null if the target has no vector code for such an access.
  HandlerPair (*access)(const Access&) = nullptr;
  // A handler that ends its segment, and does the shuffle at its site if all 32 lanes are there.
  // Null for other collectives, and for a target without vector code.
  Handler (*shuffle)(Collective) = nullptr;
  // By the type of the index, on a target that has handlers for accesses.
  HandlerPair probe_signed;
  HandlerPair probe_unsigned;
  HandlerPair probe_64;
};

VectorHandlers vector_handlers(SimdTarget target);

}  // namespace lanewise::engine
