// The video instructions. Scalar ones work on 33-bit values, held here in 64 bits. SIMD ones work
// on each byte or half word in turn, in 32 bits.

#include "engine/arithmetic/families.hpp"

namespace lanewise::engine::lowering {
namespace {

using enum Primitive;
using ptx::Modifier;
using ptx::Opcode;
using ptx::Operand;
using ptx::Type;

struct Signs {
  Sign result;
  Sign a;
  Sign b;
};

// A comparison names no type for its result, which is unsigned.
Signs signs_of(Statement& statement) {
  const auto sign = [&](std::size_t i) {
    return sign_of(statement.type({Type::u32, Type::s32}, i));
  };
  const Opcode opcode = statement.opcode();
  if (opcode == Opcode::vset || opcode == Opcode::vset2 || opcode == Opcode::vset4) {
    return {Sign::none, sign(0), sign(1)};
  }
  return {sign(0), sign(1), sign(2)};
}

// The part of a word that a scalar instruction's operand selects.
struct Part {
  unsigned first = 0;
  unsigned bits = 32;
};

Part part_of(const Operand& operand) {
  if (operand.selector_unit == 0) return {};
  const unsigned bits = operand.selector_unit == 'b' ? 8 : 16;
  require(operand.selector_digits == 1 && operand.selector * bits < 32);
  return {operand.selector * bits, bits};
}

Term selected_part(Statement& statement, std::size_t index, Sign sign) {
  const Part part = part_of(statement.operand(index));
  return to_64(field(statement.source(index, Type::b32), part.first, part.bits, sign), sign);
}

Term shifted(Statement& statement, Term a, Term b) {
  const bool wrap = statement.take_one({Modifier::clamp, Modifier::wrap}) == Modifier::wrap;
  const Term count = wrap ? to_32(b) & 31 : minimum(to_32(b), b.word(32), Sign::none);
  if (statement.opcode() == Opcode::vshr) return shift_right(a, count, kSigned);
  return field(a << count, 0, 34, kSigned);  // the intermediate result has 34 bits
}

// The primary operation, on signed values that are too small to overflow.
Term operate(Statement& statement, Term a, Term b) {
  using enum ptx::Opcode;
  switch (statement.opcode()) {
    case vadd:
    case vadd2:
    case vadd4: return a + b;
    case vsub:
    case vsub2:
    case vsub4: return a - b;
    case vabsdiff:
    case vabsdiff2:
    case vabsdiff4: return maximum(a - b, b - a, kSigned);
    case vmin:
    case vmin2:
    case vmin4: return minimum(a, b, kSigned);
    case vmax:
    case vmax2:
    case vmax4: return maximum(a, b, kSigned);
    case vavrg2:
    case vavrg4: {  // halves are rounded away from zero
      const Term sum = a + b;
      return shift_right(sum + 1 + shift_right(sum, 31, kSigned), 1, kSigned);
    }
    case vshl:
    case vshr: return shifted(statement, a, b);
    default:
      return select(compare_integers(take_comparison(statement), a, b, a.bits(), kSigned),
                    a.constant(1), a.constant(0));
  }
}

unsigned simd_element_bits(Opcode opcode) {
  using enum ptx::Opcode;
  const bool pair = opcode == vadd2 || opcode == vsub2 || opcode == vavrg2 || opcode == vabsdiff2 ||
                    opcode == vmin2 || opcode == vmax2 || opcode == vset2;
  return pair ? 16 : 8;
}

unsigned selector_digit(const Operand& operand, unsigned place) {
  return operand.selector >> 4 * place & 0xF;
}

// Element `place` of source 1 or 2. Its selector numbers the elements of both, and by default
// takes its own in order.
Term simd_element(Statement& statement, std::size_t index, unsigned place, unsigned bits,
                  Sign sign) {
  const Operand& operand = statement.operand(index);
  const unsigned count = 32 / bits;
  const bool selects = operand.selector_unit != 0;
  const std::size_t chosen = selects ? selector_digit(operand, place) : (index - 1) * count + place;
  require(!selects || (operand.selector_digits == count && chosen < 2 * count));
  return field(statement.source(1 + chosen / count, Type::b32), chosen % count * bits, bits, sign);
}

bool is_written(const Operand& destination, unsigned place) {
  for (unsigned i = 0; i < destination.selector_digits; ++i) {
    if (selector_digit(destination, i) == place) return true;
  }
  return destination.selector_unit == 0;
}

}  // namespace

void lower_scalar_video(Statement& statement) {
  const Signs signs = signs_of(statement);
  const Part part = part_of(statement.operand(0));
  const Term a = selected_part(statement, 1, signs.a);
  Term result = operate(statement, a, selected_part(statement, 2, signs.b));
  if (statement.take(Modifier::sat)) result = saturate(result, kSigned, part.bits, signs.result);

  if (part.bits < 32) {
    const Term mask = result.word(low_bits(part.bits) << part.first);
    result = merge(to_32(result) << part.first, statement.source(3, Type::b32), mask);
  } else if (const auto second =
                 statement.take_any({Modifier::add, Modifier::min, Modifier::max})) {
    const Term c = to_64(statement.source(3, Type::b32), signs.result);
    result = second == Modifier::add
                 ? result + c
                 : (second == Modifier::min ? minimum : maximum)(result, c, kSigned);
  }
  statement.assign(to_32(result), Type::b32);
}

void lower_vmad(Statement& statement) {
  const Signs signs = signs_of(statement);
  const bool negate_product = statement.operand(1).negated != statement.operand(2).negated;
  const bool negate_c = statement.operand(3).negated;
  const bool plus_one = statement.take(Modifier::po);
  require(int{negate_product} + int{negate_c} + int{plus_one} <= 1);
  const bool is_signed = signs.a == kSigned || signs.b == kSigned || negate_product || negate_c;
  const Sign sign = is_signed ? kSigned : Sign::none;

  const Term a = selected_part(statement, 1, signs.a);
  const Term b = selected_part(statement, 2, signs.b);
  const Term c = to_64(statement.source(3, Type::b32), sign);
  const Term addend = negate_c ? 0 - c : plus_one ? c + 1 : c;
  const u32 scale = statement.take(Modifier::shr7) ? 7 : statement.take(Modifier::shr15) ? 15 : 0;
  Term result = emit(mad_scaled, negate_product ? 0 - a : a, b, addend, a.word(scale));
  if (statement.take(Modifier::sat)) result = saturate(result, sign, 32, sign);
  statement.assign(to_32(result), Type::b32);
}

void lower_simd_video(Statement& statement) {
  const Signs signs = signs_of(statement);
  const unsigned bits = simd_element_bits(statement.opcode());
  const bool accumulate = statement.take(Modifier::add);
  const bool clamp = !accumulate && statement.take(Modifier::sat);
  Term result = statement.source(3, Type::b32);
  for (unsigned place = 0; place < 32 / bits; ++place) {
    if (!is_written(statement.operand(0), place)) continue;
    const Term a = simd_element(statement, 1, place, bits, signs.a);
    Term element = operate(statement, a, simd_element(statement, 2, place, bits, signs.b));
    if (clamp) element = saturate(element, kSigned, bits, signs.result);
    const unsigned first = place * bits;
    result = accumulate ? result + element
                        : merge(element << first, result, result.word(low_bits(bits) << first));
  }
  statement.assign(result, Type::b32);
}

}  // namespace lanewise::engine::lowering
