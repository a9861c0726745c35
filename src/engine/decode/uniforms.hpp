// Builds a kernel's table of uniforms. Each is computed as seldom as its sources allow: now, once
// for a launch, or once for a thread block.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "engine/decode/micro.hpp"

namespace lanewise::engine {

class Uniforms {
 public:
  explicit Uniforms(UniformProgram& program);

  static Value fixed(std::uint32_t index, Width width) { return {index | kUniformBit, width}; }
  Value constant(std::uint64_t bits, Width width);

  // `bytes` of memory that does not change during a launch, zero-extended.
  Value load(Value base, std::uint32_t offset, std::uint32_t bytes);

  // A primitive whose sources are all uniforms.
  Value apply(Primitive primitive, std::span<const Value> sources);

  std::optional<std::uint64_t> constant_of(Value value) const;

 private:
  enum class Stage : std::uint8_t { decode, launch, block };

  std::uint32_t add(Stage stage, std::uint64_t bits = 0);

  UniformProgram& program_;
  std::vector<Stage> stages_;
  std::unordered_map<std::uint64_t, std::uint32_t> constants_;
  std::map<std::array<std::uint32_t, 3>, std::uint32_t> loads_;
  std::map<std::pair<Primitive, std::array<std::uint32_t, 4>>, std::uint32_t> steps_;
};

}  // namespace lanewise::engine
