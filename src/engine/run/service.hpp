// How to write a handler that finds its operands in its Op's site.
#pragma once

#include <cstdint>

#include "engine/run/context.hpp"

namespace lanewise::engine {

struct Call {
  const Site& site;
  Registers registers;
  LaneMask mask;
  Context& context;

  std::uint64_t argument(unsigned index, unsigned lane) const {
    return registers.read(site.sources[index], lane);
  }
  void give(std::uint64_t value) const { registers.fill(site.results[0], mask, value); }
};

// A function of its own, so that a handler has no locals and can jump to the next one.
template <void (*kBody)(const Call&)>
[[gnu::noinline]] void serve(const Op* op, Registers registers, LaneMask mask, Context& context) {
  kBody({context.site_of(op), registers, mask, context});
}

}  // namespace lanewise::engine

// Defines a handler whose body sees `call`.
#define LANEWISE_SERVICE(name)                                 \
  static void name##_body(const Call& call);                   \
  void name(LANEWISE_HANDLER_PARAMETERS) {                     \
    serve<name##_body>(op, {frame, uniforms}, mask, *context); \
    LANEWISE_NEXT;                                             \
  }                                                            \
  static void name##_body([[maybe_unused]] const Call& call)
