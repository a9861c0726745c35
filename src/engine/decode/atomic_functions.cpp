#include "engine/decode/atomic_functions.hpp"

#include "engine/arithmetic/scalar_float.hpp"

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

template <typename T, auto kOperation>
Bits on_bits(Bits old, Bits b, Bits /*unused*/) {
  return to_bits(kOperation(from_bits<T>(old), from_bits<T>(b)));
}

// A single 16-bit value is a pair whose upper half is cut off.
template <Format kFormat>
AtomicFunction pair_function(const ptx::Instruction& instruction) {
  using namespace scalar;
  if (instruction.has(Modifier::add)) return on_bits<u32, on_pair<kFormat, float_add<double>>>;
  if (instruction.has(Modifier::min)) return on_bits<u32, on_pair<kFormat, float_min<double>>>;
  if (instruction.has(Modifier::max)) return on_bits<u32, on_pair<kFormat, float_max<double>>>;
  return nullptr;
}

}  // namespace

AtomicFunction atomic_function(const ptx::Instruction& instruction, bool in_shared_memory) {
  using namespace scalar;
  const bool adds = instruction.has(Modifier::add);
  switch (instruction.type()) {
    case Type::b16: return integer_function<std::uint16_t>(instruction);
    case Type::b32:
    case Type::u32: return integer_function<std::uint32_t>(instruction);
    case Type::s32: return integer_function<std::int32_t>(instruction);
    case Type::b64:
    case Type::u64: return integer_function<std::uint64_t>(instruction);
    case Type::s64: return integer_function<std::int64_t>(instruction);
    case Type::f16:
    case Type::f16x2: return pair_function<Format::f16>(instruction);
    case Type::bf16:
    case Type::bf16x2: return pair_function<Format::bf16>(instruction);
    case Type::f32:
      if (!adds) return nullptr;
      return in_shared_memory ? &on_bits<float, float_add<float>>
                              : &on_bits<float, flushed<float_add<float>, float, float>>;
    case Type::f64: return adds ? &on_bits<double, float_add<double>> : nullptr;
    default: return nullptr;
  }
}

}  // namespace lanewise::engine
