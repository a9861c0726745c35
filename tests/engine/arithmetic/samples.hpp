// Seeded bit patterns that lean toward the values where arithmetic goes wrong.
#pragma once

#include <cstdint>
#include <random>

namespace lanewise::engine {

class Samples {
 public:
  explicit Samples(std::uint64_t seed) : random_(seed) {}

  std::uint64_t any() { return random_(); }
  std::uint64_t below(std::uint64_t limit) { return any() % limit; }

  std::uint64_t integer(unsigned bits) {
    const std::uint64_t all = ~std::uint64_t{0} >> (64 - bits);
    switch (below(6)) {
      case 0: return below(70);
      case 1: return (0 - below(4)) & all;
      case 2: return ((std::uint64_t{1} << below(bits)) + below(3) - 1) & all;
      case 3: return (all / 2 + below(3)) & all;
      case 4: return (any() & all) >> below(bits);
      default: return any() & all;
    }
  }

  // Zeros, subnormals, infinities, NaNs, ties, and neighbours that cancel.
  std::uint64_t real(unsigned exponent_bits, unsigned fraction_bits) {
    const std::uint64_t top = (std::uint64_t{1} << exponent_bits) - 1;
    const std::uint64_t ones = (std::uint64_t{1} << fraction_bits) - 1;
    const std::uint64_t middle = top / 2;
    const std::uint64_t extremes[] = {0, below(3), top, top - 1 - below(2)};
    const std::uint64_t near_one = middle + below(8) - 3;
    const std::uint64_t integer_limit = middle + 31 + 32 * below(2) + below(2);
    const std::uint64_t exponents[] = {
        extremes[0], extremes[1], extremes[2], extremes[3],   any(),
        any(),       near_one,    near_one,    integer_limit, middle + below(128) - 62};
    const std::uint64_t fractions[] = {
        0,    below(3), ones - below(3), any() << below(fraction_bits), any() << fraction_bits / 2,
        any()};
    const std::uint64_t exponent = exponents[below(10)] & top;
    const std::uint64_t fraction = fractions[below(6)] & ones;
    return ((below(2) << exponent_bits | exponent) << fraction_bits) | fraction;
  }

  std::uint64_t f32() { return real(8, 23); }
  std::uint64_t f64() { return real(11, 52); }

  // One of the kinds of thing that a 32-bit or 64-bit register holds.
  static constexpr unsigned kKinds = 4;
  std::uint64_t word(bool wide, std::uint64_t kind) {
    if (wide) return kind % 2 == 0 ? integer(64) : f64();
    switch (kind) {
      case 0: return integer(32);
      case 1: return f32();
      case 2: return pair(5, 10);
      default: return pair(8, 7);
    }
  }

 private:
  std::uint64_t pair(unsigned exponent_bits, unsigned fraction_bits) {
    const std::uint64_t high = real(exponent_bits, fraction_bits);
    return high << 16 | real(exponent_bits, fraction_bits);
  }

  std::mt19937_64 random_;
};

}  // namespace lanewise::engine
