// Memory accesses one lane at a time. This is the reference for the vector code, which comes here
// with whatever is irregular or wrong, so every fault is diagnosed in one place.
#pragma once

#include <cstdint>
#include <optional>

#include "engine/run/context.hpp"

namespace lanewise::engine {

void load_by_lane(LANEWISE_HANDLER_PARAMETERS);
void store_by_lane(LANEWISE_HANDLER_PARAMETERS);
void atomic_by_lane(LANEWISE_HANDLER_PARAMETERS);

// The region that holds an address, if the access may use it. One on the heap may be freed while
// the kernel runs, so it must not be remembered.
std::optional<Region> find_region(Context& context, std::uint64_t address, AccessSpace space,
                                  bool is_write);

// Reads 1, 4 or 8 bytes at a generic address for one lane, without counting them.
std::uint64_t read_generic(Context& context, const Place& place, unsigned lane,
                           std::uint64_t address, unsigned bytes);

}  // namespace lanewise::engine
