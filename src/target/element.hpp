// The types of a launch file's scalars and of its buffers' elements.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "engine/arithmetic/rounding.hpp"
#include "target/expression.hpp"

namespace lanewise::target {

struct ElementType {
  enum class Kind : std::uint8_t { signed_whole, unsigned_whole, real };

  std::string_view name;     // "f32"
  std::string_view aliases;  // C's and NumPy's names, between commas
  std::string_view npy;      // NumPy's code without the byte order: "f4"
  Kind kind = Kind::real;
  std::uint32_t bytes = 0;
  engine::Format half_format = engine::Format::f16;  // of a real type of two bytes

  bool is_real() const { return kind == Kind::real; }

  // False, with nothing stored, for a number out of range, or a fraction in a whole type. Real
  // types round to the nearest.
  bool store(const Number& number, std::byte* to) const;
  Number load(const std::byte* from) const;
};

// Null if there is none.
const ElementType* find_element_type(std::string_view name);
const ElementType* element_type_of_npy(std::string_view code);

// "i8, u8, ...".
std::string element_type_names();

}  // namespace lanewise::target
