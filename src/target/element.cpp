#include "target/element.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <vector>

#include "support/text.hpp"

namespace lanewise::target {
namespace {

using enum ElementType::Kind;

// NumPy has no bfloat16, so its files hold the bits as u2; that code means u16 when nothing else is
// said.
constexpr auto kTypes = std::to_array<ElementType>({
    {"i8", "s8,int8,int8_t,char", "i1", signed_whole, 1},
    {"u8", "uint8,uint8_t,unsigned char,bool", "u1", unsigned_whole, 1},
    {"i16", "s16,int16,int16_t,short", "i2", signed_whole, 2},
    {"u16", "uint16,uint16_t,unsigned short", "u2", unsigned_whole, 2},
    {"i32", "s32,int32,int32_t,int", "i4", signed_whole, 4},
    {"u32", "uint32,uint32_t,unsigned,unsigned int", "u4", unsigned_whole, 4},
    {"i64", "s64,int64,int64_t,long,long long", "i8", signed_whole, 8},
    {"u64", "uint64,uint64_t,size_t,unsigned long,unsigned long long", "u8", unsigned_whole, 8},
    {"f16", "float16,half,__half", "f2", real, 2, engine::Format::f16},
    {"bf16", "bfloat16,__nv_bfloat16", "u2", real, 2, engine::Format::bf16},
    {"f32", "float32,float", "f4", real, 4},
    {"f64", "float64,double", "f8", real, 8},
});

}  // namespace

bool ElementType::store(const Number& number, std::byte* to) const {
  const double value = to_double(number);
  std::uint64_t bits = 0;
  if (is_real()) {
    bits = bytes == 8   ? std::bit_cast<std::uint64_t>(value)
           : bytes == 4 ? std::bit_cast<std::uint32_t>(static_cast<float>(value))
                        : engine::narrow({half_format}, value);
    if (std::isfinite(value) &&
        !std::isfinite(to_double(load(reinterpret_cast<std::byte*>(&bits))))) {
      return false;
    }
  } else {
    if (value != std::floor(value) || std::abs(value) > 0x1p64) return false;
    const Whole whole = std::visit([](auto any) { return static_cast<Whole>(any); }, number);
    const Whole span = Whole{1} << (8 * bytes);
    const Whole least = kind == signed_whole ? -span / 2 : 0;
    if (whole < least || whole >= least + span) return false;
    bits = static_cast<std::uint64_t>(whole);
  }
  std::memcpy(to, &bits, bytes);
  return true;
}

Number ElementType::load(const std::byte* from) const {
  std::uint64_t bits = 0;
  std::memcpy(&bits, from, bytes);
  if (kind == unsigned_whole) return Whole{bits};
  const unsigned unused = 64 - 8 * bytes;
  if (kind == signed_whole) return Whole{static_cast<std::int64_t>(bits << unused) >> unused};
  if (bytes == 8) return std::bit_cast<double>(bits);
  const auto low = static_cast<std::uint32_t>(bits);
  return bytes == 4 ? std::bit_cast<float>(low) : engine::widen(half_format, low);
}

const ElementType* find_element_type(std::string_view name) {
  for (const ElementType& type : kTypes) {
    if (type.name == name || std::ranges::count(split(type.aliases, ','), name) != 0) return &type;
  }
  return nullptr;
}

const ElementType* element_type_of_npy(std::string_view code) {
  const auto* found = std::ranges::find(kTypes, code == "b1" ? "u1" : code, &ElementType::npy);
  return found != kTypes.end() ? found : nullptr;
}

std::string element_type_names() {
  std::vector<std::string> names;
  names.reserve(kTypes.size());
  for (const ElementType& type : kTypes) names.emplace_back(type.name);
  return join(names, ", ");
}

}  // namespace lanewise::target
