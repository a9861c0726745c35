#include "analysis/value.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

namespace lanewise::analysis {
namespace {

// A relation that wraps sooner than this says too little about addresses to be called affine.
constexpr unsigned kLeastModulusBits = 16;
constexpr std::uint64_t kMaxThreadId = 1023;

std::uint8_t capped(unsigned bits) { return std::min(bits, 64U); }

unsigned base_zero_bits(const Value& value) {
  return std::min<unsigned>(value.known, std::countr_zero(value.base));
}

// Whether the value is so small that its formula holds over the integers.
bool cannot_wrap(const Value& value) {
  if (value.bits != value.width || value.runtime_strides != 0) return false;
  if (value.magnitude + 2 > value.width) return false;
  const std::uint64_t limit = low_mask(value.width - 2) / (value.stride.size() * kMaxThreadId);
  return std::ranges::all_of(
      value.stride, [&](std::uint64_t stride) { return std::min(stride, 0 - stride) <= limit; });
}

}  // namespace

Value Value::constant(std::uint64_t value, unsigned width) {
  return normalized(
      {.base = value, .width = capped(width), .bits = 64, .known = 64, .magnitude = 64});
}

Value Value::uniform(unsigned width, unsigned zero_bits, unsigned magnitude) {
  return normalized({.width = capped(width),
                     .bits = 64,
                     .known = capped(zero_bits),
                     .magnitude = capped(magnitude)});
}

Value Value::divergent(unsigned width, unsigned magnitude) {
  return normalized({.width = capped(width), .magnitude = capped(magnitude)});
}

Value normalized(Value value) {
  const std::uint8_t width = value.width;
  value.magnitude = std::min(value.magnitude, width);
  if (value.magnitude == 0) return {.width = width, .bits = width, .known = width};
  value.bits = std::min(value.bits, width);
  if (value.bits < std::min<unsigned>(width, kLeastModulusBits)) {
    return {.width = width, .magnitude = value.magnitude};
  }
  for (unsigned d = 0; d < value.stride.size(); ++d) {
    value.stride[d] = value.has_runtime_stride(d) ? 0 : sign_extend(value.stride[d], value.bits);
  }
  value.known = std::min(value.known, value.bits);
  value.base &= low_mask(value.known);
  if (value.is_constant()) value.magnitude = std::bit_width(value.base);
  return value;
}

Value scattered(const Value& value) { return Value::divergent(value.width, value.magnitude); }

Value join(const Value& a, const Value& b) {
  if (!a.is_reached()) return b;
  if (!b.is_reached()) return a;
  Value result = a;
  result.bits = std::min(a.bits, b.bits);
  result.known = std::min({a.known, b.known, capped(std::countr_zero(a.base ^ b.base))});
  result.magnitude = std::max(a.magnitude, b.magnitude);
  result.runtime_strides |= b.runtime_strides;
  for (unsigned d = 0; d < a.stride.size(); ++d) {
    if ((a.stride[d] ^ b.stride[d]) & low_mask(result.bits)) result.runtime_strides |= 1U << d;
  }
  return normalized(result);
}

Value add(const Value& a, const Value& b) {
  Value result = a;
  for (unsigned d = 0; d < a.stride.size(); ++d) {
    result.stride[d] = std::uint64_t(a.stride[d]) + std::uint64_t(b.stride[d]);
  }
  result.base += b.base;
  result.bits = std::min(a.bits, b.bits);
  result.known = std::min(a.known, b.known);
  result.magnitude = std::max(a.magnitude, b.magnitude) + (a.magnitude != 0 && b.magnitude != 0);
  result.runtime_strides |= b.runtime_strides;
  return normalized(result);
}

Value subtract(const Value& a, const Value& b) {
  return add(a, multiply(b, Value::constant(~std::uint64_t{0}, b.width)));
}

Value multiply(const Value& a, const Value& b) {
  const unsigned magnitude = a.magnitude == 0 || b.magnitude == 0 ? 0 : a.magnitude + b.magnitude;
  const Value& factor = b.is_uniform() ? b : a;
  const Value& other = b.is_uniform() ? a : b;
  if (!factor.is_uniform() || other.is_divergent()) return Value::divergent(a.width, magnitude);

  Value result = other;
  for (unsigned d = 0; d < other.stride.size(); ++d) {
    result.stride[d] = std::uint64_t(other.stride[d]) * factor.base;
    if (other.stride[d] != 0 && !factor.is_constant()) result.runtime_strides |= 1U << d;
  }
  result.base *= factor.base;
  result.bits = capped(other.bits + base_zero_bits(factor));
  result.known =
      capped(std::min(other.known + base_zero_bits(factor), factor.known + base_zero_bits(other)));
  const bool shifts = factor.is_constant() && std::has_single_bit(factor.base) && magnitude != 0;
  result.magnitude = capped(magnitude - shifts);
  return normalized(result);
}

Value resize(const Value& value, unsigned width, bool is_signed) {
  width = capped(width);
  if (width == value.width || !value.is_reached()) return value;
  Value result = value;
  result.width = width;
  if (width < value.width) return normalized(result);

  if (value.is_uniform() || cannot_wrap(value)) {
    result.bits = width;
    if (value.is_exact()) {
      result.known = width;
      if (is_signed || value.has_strides()) result.base = sign_extend(value.base, value.width);
    }
  }
  if (is_signed && value.magnitude == value.width) result.magnitude = width;
  return normalized(result);
}

std::string to_string(const Value& value) {
  if (!value.is_reached()) return "unreached";
  if (value.is_divergent()) return "divergent";
  std::string text;
  for (unsigned d = 0; d < value.stride.size(); ++d) {
    if (value.has_runtime_stride(d)) {
      text += "?*";
    } else if (value.stride[d] == 0) {
      continue;
    } else if (value.stride[d] != 1) {
      text += fmt::format("{}*", value.stride[d]);
    }
    text += fmt::format("tid.{} + ", "xyz"[d]);
  }
  if (value.known < value.width) {
    text += "uniform";
  } else if (value.base == 0 && !text.empty()) {
    text.resize(text.size() - 3);
  } else {
    text +=
        std::to_string(value.width == 1 ? value.base != 0 : sign_extend(value.base, value.width));
  }
  return value.bits == value.width ? text : fmt::format("{} (mod 2^{})", text, value.bits);
}

}  // namespace lanewise::analysis
