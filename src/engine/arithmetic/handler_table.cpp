#include "engine/arithmetic/handler_table.hpp"

#include <map>

namespace lanewise::engine {
namespace {

std::map<SimdTarget, HandlerTable> make_tables() {
  std::map<SimdTarget, HandlerTable> tables;
  for (const SimdTarget target : simd_targets()) {
    HandlerTable& table = tables[target];
    add_reference_handlers(table);
    add_vector_handlers(target, table);
  }
  return tables;
}

}  // namespace

Handler find_handler(Primitive primitive, unsigned uniform_sources, SimdTarget target) {
  // Never destroyed: a program may launch kernels from the destructors of its own statics.
  static const auto* const tables = new auto(make_tables());
  return tables->at(target)[static_cast<int>(primitive)].at(uniform_sources);
}

Handler find_gang_handler(Primitive primitive, unsigned uniform_sources, SimdTarget target) {
  return find_handler(primitive, uniform_sources + kForGangs, target);
}

}  // namespace lanewise::engine
