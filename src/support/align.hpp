// Rounding of sizes and addresses.
#pragma once

#include <concepts>
#include <type_traits>

namespace lanewise {

template <std::unsigned_integral T>
constexpr T divide_up(T value, std::type_identity_t<T> divisor) {
  return (value + divisor - 1) / divisor;
}

template <std::unsigned_integral T>
constexpr T align_up(T value, std::type_identity_t<T> alignment) {
  return divide_up(value, alignment) * alignment;
}

}  // namespace lanewise
