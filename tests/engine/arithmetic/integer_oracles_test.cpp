// Integer instructions against definitions that go a bit at a time, or through 128-bit integers.
#include <gtest/gtest.h>

#include <algorithm>
#include <string>

#include "engine/arithmetic/bits.hpp"
#include "engine/arithmetic/samples.hpp"
#include "engine/arithmetic/snippet.hpp"

namespace lanewise::engine {
namespace {

constexpr int kIntegerTrials = 2000;

struct Integer {
  std::string name;
  unsigned bits;

  bool is_signed() const { return name[0] == 's'; }
  std::string reg(int number) const {
    return (bits == 8 ? "c" : bits == 16 ? "h" : bits == 32 ? "r" : "d") + std::to_string(number);
  }
  s128 lowest() const { return is_signed() ? -(s128{1} << (bits - 1)) : 0; }
  s128 highest() const { return lowest() + low_bits(bits); }
  s128 value(u64 pattern) const {
    pattern &= low_bits(bits);
    return pattern > highest() ? pattern - (s128{1} << bits) : pattern;
  }
  u64 pattern(s128 number) const { return static_cast<u64>(number) & low_bits(bits); }
};

const Integer kIntegers[] = {{"u8", 8},   {"s8", 8},   {"u16", 16}, {"s16", 16},
                             {"u32", 32}, {"s32", 32}, {"u64", 64}, {"s64", 64}};

// Compares an instruction with `oracle(a, b, c, d)` on random integers of `bits` bits.
template <class Oracle>
void check_integers(const std::string& text, unsigned bits, Oracle oracle) {
  Snippet snippet(text);
  Samples samples(3);
  for (int i = 0; i < kIntegerTrials; ++i) {
    const u64 in[] = {samples.integer(bits), samples.integer(bits), samples.integer(bits),
                      samples.integer(bits)};
    ASSERT_EQ(snippet(in[0], in[1], in[2], in[3]), oracle(in[0], in[1], in[2], in[3]))
        << text << std::hex << " of " << in[0] << ' ' << in[1] << ' ' << in[2] << ' ' << in[3];
  }
}

template <class Bit>
u64 from_each_bit(unsigned bits, Bit bit) {
  u64 result = 0;
  for (unsigned i = 0; i < bits; ++i) result |= (u64{bit(i)} & 1) << i;
  return result;
}

std::string types_and_operands(const Integer& to, const Integer& from) {
  return "." + to.name + "." + from.name + " " + to.reg(0) + ", " + from.reg(1);
}

TEST(IntegerOracles, ConversionsBetweenAllTypes) {
  for (const Integer& to : kIntegers) {
    for (const Integer& from : kIntegers) {
      const std::string rest = types_and_operands(to, from);
      check_integers("cvt" + rest, from.bits,
                     [&](u64 a, auto...) { return to.pattern(from.value(a)); });
      if (to.lowest() <= from.lowest() && to.highest() >= from.highest()) continue;
      check_integers("cvt.sat" + rest, from.bits, [&](u64 a, auto...) {
        return to.pattern(std::clamp(from.value(a), to.lowest(), to.highest()));
      });
    }
  }
}

std::string binary_instruction(const std::string& name, const Integer& type,
                               const std::string& result) {
  return name + "." + type.name + " " + result + ", " + type.reg(1) + ", " + type.reg(2);
}

TEST(IntegerOracles, ProductsQuotientsAndComparisons) {
  for (const Integer& type : kIntegers) {
    if (type.bits == 8) continue;
    const auto binary = [&](const std::string& name, const std::string& result, auto operation) {
      check_integers(binary_instruction(name, type, result), type.bits, [&](u64 a, u64 b, auto...) {
        return type.pattern(operation(type.value(a), type.value(b)));
      });
    };
    binary("mul.hi", type.reg(0), [&](u128 a, u128 b) { return a * b >> type.bits; });
    binary("div", type.reg(0), [](s128 a, s128 b) { return b == 0 ? -1 : a / b; });
    binary("rem", type.reg(0), [](s128 a, s128 b) { return b == 0 ? -1 : a % b; });
    binary("min", type.reg(0), [](s128 a, s128 b) { return std::min(a, b); });
    binary("max", type.reg(0), [](s128 a, s128 b) { return std::max(a, b); });
    binary("setp.eq", "p0", std::equal_to());
    binary("setp.ne", "p0", std::not_equal_to());
    binary("setp.lt", "p0", std::less());
    binary("setp.le", "p0", std::less_equal());
    binary("setp.gt", "p0", std::greater());
    binary("setp.ge", "p0", std::greater_equal());
  }
}

TEST(IntegerOracles, CarryChains) {
  const auto join = [](u64 low, u64 high) { return u128{high} << 64 | low; };
  check_integers("add.cc.u64 d0, d1, d3; addc.cc.u64 d0, d2, d4; addc.u64 d0, d0, d0", 64,
                 [&](u64 a, u64 b, u64 c, u64 d) {
                   const u128 sum = join(a, b) + join(c, d);
                   return 2 * static_cast<u64>(sum >> 64) + (sum < join(a, b));
                 });
  check_integers("sub.cc.u64 d0, d1, d3; subc.cc.u64 d0, d2, d4; subc.u64 d0, d0, 0", 64,
                 [&](u64 a, u64 b, u64 c, u64 d) {
                   return static_cast<u64>((join(a, b) - join(c, d)) >> 64) -
                          (join(a, b) < join(c, d));
                 });
  check_integers("mad.lo.cc.u32 r0, r1, r2, r3; madc.hi.cc.u32 r9, r1, r2, r4; addc.u32 r0, r9, 0",
                 32, [](u64 a, u64 b, u64 c, u64 d) {
                   const u128 sum = u128{a} * b + (d << 32 | c);
                   return u64{static_cast<u32>((sum >> 32) + (sum >> 64))};
                 });
}

TEST(IntegerOracles, Fields) {
  for (const Integer& type : kIntegers) {
    if (type.bits < 32) continue;
    const u64 top = type.bits - 1;
    const std::string two = " " + type.reg(0) + ", " + type.reg(1);
    // Positions and lengths wrap at 256 only for 32 bits.
    const u64 used = type.bits == 32 ? 0xFF : 0xFFFF'FFFF;
    check_integers(
        "bfe." + type.name + two + ", r2, r3", type.bits, [&](u64 a, u64 place, u64 length, u64) {
          place &= used;
          length &= used;
          const u64 sign =
              type.is_signed() && length != 0 ? a >> std::min(place + length - 1, top) : 0;
          return from_each_bit(type.bits, [&](unsigned i) {
            return i < length && place + i <= top ? a >> (place + i) : sign;
          });
        });
    check_integers("bfi.b" + std::to_string(type.bits) + two + ", " + type.reg(2) + ", r3, r4",
                   type.bits, [&](u64 a, u64 b, u64 place, u64 length) {
                     place &= used;
                     return from_each_bit(type.bits, [&](unsigned i) {
                       return i >= place && i - place < (length & used) ? a >> (i - place) : b >> i;
                     });
                   });
  }
  for (const bool wrap : {false, true}) {
    const std::string mode = wrap ? ".wrap" : ".clamp";
    const auto count = [&](u64 n) { return wrap ? n % 32 : n; };
    check_integers("bmsk" + mode + ".b32 r0, r1, r2", 32, [&](u64 place, u64 length, auto...) {
      return from_each_bit(
          32, [&](u64 i) { return i >= count(place) && i < count(place) + count(length); });
    });
    check_integers("szext" + mode + ".s32 r0, r1, r2", 32, [&](u64 a, u64 length, auto...) {
      return from_each_bit(
          32, [&](u64 i) { return count(length) == 0 ? 0 : a >> std::min(i, count(length) - 1); });
    });
  }
}

TEST(IntegerOracles, EveryLogicTable) {
  for (unsigned table = 0; table < 256; ++table) {
    EXPECT_EQ(Snippet("lop3.b32 r0, r1, r2, r3, " + std::to_string(table))(0xF0F0'F0F0, 0xCCCC'CCCC,
                                                                           0xAAAA'AAAA),
              table * 0x0101'0101);
  }
}

}  // namespace
}  // namespace lanewise::engine
