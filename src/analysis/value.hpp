// What is known about an integer across the lanes that compute it together, after Sampaio et al.,
// "Divergence Analysis", TOPLAS 2013. In thread (x, y, z) it is
//
//     base + stride[0] * x + stride[1] * y + stride[2] * z     modulo 2^bits
//
// where the base and the strides are the same in every lane. The modulus is what makes this hold
// through wrap-around: a 32-bit index that is widened to 64 bits stays affine modulo 2^32 only.
#pragma once

#include <array>
#include <cstdint>
#include <string>

namespace lanewise::analysis {

enum class ValueKind : std::uint8_t { uniform, affine, divergent };

struct Value {
  std::array<std::int64_t, 3> stride{};
  std::uint64_t base = 0;            // its low `known` bits
  std::uint8_t width = 0;            // of the value; 0 if no execution computes it
  std::uint8_t bits = 0;             // 0 for a divergent value
  std::uint8_t known = 0;            // at most `bits`
  std::uint8_t magnitude = 0;        // every lane's value is below 2^magnitude
  std::uint8_t runtime_strides = 0;  // bit d: stride[d] is not a constant, and is stored as 0

  static Value constant(std::uint64_t value, unsigned width);
  // A multiple of 2^zero_bits that is below 2^magnitude.
  static Value uniform(unsigned width, unsigned zero_bits = 0, unsigned magnitude = 64);
  static Value divergent(unsigned width, unsigned magnitude = 64);

  bool is_reached() const { return width != 0; }
  bool is_divergent() const { return is_reached() && bits == 0; }
  bool has_strides() const { return runtime_strides != 0 || stride != decltype(stride){}; }
  bool is_uniform() const { return bits == width && !has_strides(); }
  // A function of the thread's id alone, the same whenever it is computed.
  bool is_exact() const { return is_reached() && known == width && runtime_strides == 0; }
  bool is_constant() const { return is_exact() && !has_strides(); }
  bool has_runtime_stride(unsigned dimension) const { return runtime_strides >> dimension & 1; }
  ValueKind kind() const {
    return is_uniform() ? ValueKind::uniform : bits != 0 ? ValueKind::affine : ValueKind::divergent;
  }

  bool operator==(const Value&) const = default;
};

constexpr std::uint64_t low_mask(unsigned bits) {
  return bits >= 64 ? ~std::uint64_t{0} : (std::uint64_t{1} << bits) - 1;
}

// `bits` is 1 to 64.
constexpr std::int64_t sign_extend(std::uint64_t value, unsigned bits) {
  return static_cast<std::int64_t>(value << (64 - bits)) >> (64 - bits);
}

// Restores the invariants after fields were changed.
Value normalized(Value value);

// The same range, and no relation between lanes.
Value scattered(const Value& value);

// What holds if all lanes have `a`, or all have `b`.
Value join(const Value& a, const Value& b);

// Arithmetic modulo 2^width on reached values of one width.
Value add(const Value& a, const Value& b);
Value subtract(const Value& a, const Value& b);
Value multiply(const Value& a, const Value& b);

// Truncates or extends.
Value resize(const Value& value, unsigned width, bool is_signed = false);

// "uniform", "divergent", "12", "4*tid.x + ?*tid.y + uniform (mod 2^34)".
std::string to_string(const Value& value);

}  // namespace lanewise::analysis
