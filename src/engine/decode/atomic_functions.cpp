#include "engine/decode/atomic_functions.hpp"

#include <algorithm>

#include "engine/arithmetic/atomic_arithmetic.hpp"

namespace lanewise::engine {
namespace {

using Bits = std::uint64_t;
using ptx::Modifier;
using ptx::Type;

// Results are cut to the element's size by the caller.
template <typename T>
AtomicFunction integer_function(const ptx::Instruction& instruction) {
  const auto has = [&](Modifier modifier) { return instruction.has(modifier); };
  if (has(Modifier::add)) return [](Bits old, Bits b, Bits) { return old + b; };
  if (has(Modifier::and_)) return [](Bits old, Bits b, Bits) { return old & b; };
  if (has(Modifier::or_)) return [](Bits old, Bits b, Bits) { return old | b; };
  if (has(Modifier::xor_)) return [](Bits old, Bits b, Bits) { return old ^ b; };
  if (has(Modifier::exch)) return [](Bits, Bits b, Bits) { return b; };
  if (has(Modifier::cas)) return [](Bits old, Bits b, Bits c) { return T(old) == T(b) ? c : old; };
  if (has(Modifier::min)) return [](Bits old, Bits b, Bits) { return T(b) < T(old) ? b : old; };
  if (has(Modifier::max)) return [](Bits old, Bits b, Bits) { return T(b) > T(old) ? b : old; };
  if (has(Modifier::inc)) return [](Bits old, Bits b, Bits) { return old >= b ? 0 : old + 1; };
  if (has(Modifier::dec))
    return [](Bits old, Bits b, Bits) { return old == 0 || old > b ? b : old - 1; };
  return nullptr;
}

template <auto kFunction>
Bits whole(Bits old, Bits b, Bits /*unused*/) {
  return kFunction(old, b);
}

// A single 16-bit value is a pair whose upper half is cut off.
template <auto kFunction>
Bits pairwise(Bits old, Bits b, Bits /*unused*/) {
  return kFunction(old, b) | Bits{kFunction(old >> 16, b >> 16)} << 16;
}

}  // namespace

AtomicFunction atomic_function(const ptx::Instruction& instruction, bool in_shared_memory) {
  using namespace atomic_arithmetic;
  const bool adds = instruction.has(Modifier::add);
  const auto choose = [&](AtomicFunction add, AtomicFunction min, AtomicFunction max) {
    return adds                             ? add
           : instruction.has(Modifier::min) ? min
           : instruction.has(Modifier::max) ? max
                                            : nullptr;
  };
  switch (instruction.type()) {
    case Type::b16: return integer_function<std::uint16_t>(instruction);
    case Type::b32:
    case Type::u32: return integer_function<std::uint32_t>(instruction);
    case Type::s32: return integer_function<std::int32_t>(instruction);
    case Type::b64:
    case Type::u64: return integer_function<std::uint64_t>(instruction);
    case Type::s64: return integer_function<std::int64_t>(instruction);
    case Type::f16:
    case Type::f16x2: return choose(pairwise<add_f16>, pairwise<min_f16>, pairwise<max_f16>);
    case Type::bf16:
    case Type::bf16x2: return choose(pairwise<add_bf16>, pairwise<min_bf16>, pairwise<max_bf16>);
    case Type::f32:
      return choose(in_shared_memory ? &whole<add_f32> : &whole<add_ftz_f32>, nullptr, nullptr);
    case Type::f64: return choose(whole<add_f64>, nullptr, nullptr);
    default: return nullptr;
  }
}

}  // namespace lanewise::engine
