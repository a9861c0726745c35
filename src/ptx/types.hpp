// PTX's data types and state spaces.
#pragma once

#include <cstdint>
#include <string_view>

namespace lanewise::ptx {

enum class TypeKind : std::uint8_t {
  other,
  predicate,
  bits,
  unsigned_integer,
  signed_integer,
  floating
};

enum class Type : std::uint8_t {
  none,
#define TYPE(name, kind, bits, element) name,
#include "ptx/types.def"
};

struct TypeInfo {
  std::string_view name;  // without the dot
  TypeKind kind;
  std::uint8_t bits;  // of the whole value: 32 for f16x2
  Type element;       // of a packed type; otherwise the type itself
};

inline constexpr TypeInfo kTypes[] = {
    {"", TypeKind::other, 0, Type::none},
#define TYPE(name, kind, bits, element) {#name, TypeKind::kind, bits, Type::element},
#include "ptx/types.def"
};

constexpr const TypeInfo& info(Type type) { return kTypes[static_cast<int>(type)]; }
constexpr unsigned bits_of(Type type) { return info(type).bits; }
constexpr unsigned bytes_of(Type type) { return (bits_of(type) + 7) / 8; }
constexpr bool is_float(Type type) { return info(type).kind == TypeKind::floating; }
constexpr bool is_signed(Type type) { return info(type).kind == TypeKind::signed_integer; }
constexpr bool is_packed(Type type) { return info(type).element != type; }

// `generic` is an access that names no space. `.shared::cta` is `shared`, and `.param::entry` and
// `.param::func` are `param`.
enum class Space : std::uint8_t {
  generic,
  reg,
  global,
  shared,
  shared_cluster,
  local,
  constant,
  param,
  tex
};

// The name in PTX, without the dot: "const" for `constant`.
constexpr std::string_view name_of(Space space) {
  constexpr std::string_view kNames[] = {"generic", "reg",   "global", "shared", "shared::cluster",
                                         "local",   "const", "param",  "tex"};
  return kNames[static_cast<int>(space)];
}

}  // namespace lanewise::ptx
