#include "sass/opcodes.hpp"

#include <unordered_map>

namespace lanewise::sass {

const OpcodeInfo& info_of(Opcode opcode) {
  using enum Effect::Bits;
  static constexpr OpcodeInfo kRows[] = {
#define OPCODE(name, pipe, latency, operands, path, effects, flops, operation) \
  {Pipe::pipe, Latency::latency, operands, Path::path, effects, flops},
#include "sass/opcodes.def"
      {.operands = "p1p:1"},  // Opcode::UNKNOWN, in the form that most instructions have
  };
  return kRows[static_cast<std::size_t>(opcode)];
}

Opcode find_opcode(std::string_view name) {
  static const std::unordered_map<std::string_view, Opcode> by_name{
#define OPCODE(name, ...) {#name, Opcode::name},
#include "sass/opcodes.def"
  };
  const auto found = by_name.find(name);
  return found == by_name.end() ? Opcode::UNKNOWN : found->second;
}

}  // namespace lanewise::sass
