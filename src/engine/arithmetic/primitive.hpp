// The pure lane operations that PTX's arithmetic is made of.
//
// Each has one scalar definition, which is the reference. Vector handlers give the same bits on
// every target. No primitive traps, whatever its sources hold.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "engine/op.hpp"
#include "engine/simd_target.hpp"

namespace lanewise::engine {

enum class Primitive : std::uint16_t {
#define PRIMITIVE(name, ...) name,
#include "engine/arithmetic/primitives.def"
};

inline constexpr std::size_t kPrimitiveCount =
    std::initializer_list<Primitive>{
#define PRIMITIVE(name, ...) Primitive::name,
#include "engine/arithmetic/primitives.def"
    }
        .size();

// Values are zero-extended to 64 bits, going in and coming out.
using ScalarFunction = std::uint64_t (*)(std::uint64_t, std::uint64_t, std::uint64_t,
                                         std::uint64_t);

struct PrimitiveInfo {
  std::string_view name;
  Width result;
  std::array<Width, 4> sources;  // `none` past the last
  ScalarFunction scalar;
};

const PrimitiveInfo& info(Primitive primitive);

// The handler for a primitive whose source i is a uniform if bit i of `uniform_sources` is set.
// Null if there is none for that mix, and the caller then copies uniforms to registers: there is
// always one for no uniform sources, and for the copies.
Handler find_handler(Primitive primitive, unsigned uniform_sources, SimdTarget target);

// The same for a gang of whole warps, whose frames follow each other: the handler's `mask` is their
// number, and its Op's `scratch` the distance between them. Null if there is none.
Handler find_gang_handler(Primitive primitive, unsigned uniform_sources, SimdTarget target);

}  // namespace lanewise::engine
