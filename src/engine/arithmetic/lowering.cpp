#include "engine/arithmetic/lowering.hpp"

#include "engine/arithmetic/families.hpp"

namespace lanewise::engine {
namespace {

using Lowering = void (*)(lowering::Statement&);

// Null for an instruction that is not arithmetic.
Lowering lowering_of(const ptx::Instruction& instruction) {
  using enum ptx::Opcode;
  using namespace lowering;
  const bool real = ptx::is_float(instruction.type());
  switch (instruction.opcode) {
    case add:
    case sub: return real ? lower_float_arithmetic : lower_integer_add;
    case addc:
    case subc: return lower_integer_add;
    case mul:
    case mad: return real ? lower_float_arithmetic : lower_integer_multiply;
    case madc:
    case mul24:
    case mad24: return lower_integer_multiply;
    case fma: return lower_float_arithmetic;
    case div: return real ? lower_float_divide : lower_integer_divide;
    case rem: return lower_integer_divide;
    case rcp: return lower_float_divide;
    case min:
    case max: return real ? lower_float_extreme : lower_integer_extreme;
    case abs:
    case neg: return real ? lower_float_sign : lower_integer_sign;
    case sad: return lower_sad;
    case dp4a: return lower_dp4a;
    case dp2a: return lower_dp2a;

    case mov: return lower_mov;
    case and_:
    case or_:
    case xor_:
    case not_:
    case cnot: return lower_logic;
    case lop3: return lower_lop3;
    case shl:
    case shr: return lower_shift;
    case shf: return lower_shf;
    case prmt: return lower_prmt;
    case popc:
    case clz: return lower_bit_count;
    case bfind: return lower_bfind;
    case fns: return lower_fns;
    case brev: return lower_brev;
    case bfe: return lower_bfe;
    case bfi: return lower_bfi;
    case szext: return lower_szext;
    case bmsk: return lower_bmsk;

    case setp: return lower_setp;
    case set: return lower_set;
    case selp: return lower_selp;
    case slct: return lower_slct;
    case testp: return lower_testp;

    case sqrt: return lower_sqrt;
    case rsqrt: return lower_rsqrt;
    case copysign: return lower_copysign;
    case sin:
    case cos:
    case lg2:
    case ex2:
    case tanh: return lower_transcendental;
    case cvt: return lower_cvt;

    case vadd:
    case vsub:
    case vabsdiff:
    case vmin:
    case vmax:
    case vshl:
    case vshr:
    case vset: return lower_scalar_video;
    case vmad: return lower_vmad;
    case vadd2:
    case vadd4:
    case vsub2:
    case vsub4:
    case vavrg2:
    case vavrg4:
    case vabsdiff2:
    case vabsdiff4:
    case vmin2:
    case vmin4:
    case vmax2:
    case vmax4:
    case vset2:
    case vset4: return lower_simd_video;
    default: return nullptr;
  }
}

}  // namespace

bool lower_arithmetic(const ptx::Instruction& instruction, Builder& builder) {
  const Lowering lower = lowering_of(instruction);
  if (lower == nullptr || instruction.type() == ptx::Type::b128) return false;
  try {
    lowering::Statement statement(instruction, builder);
    lower(statement);
    statement.commit();
    return true;
  } catch (const lowering::Unsupported&) {
    return false;
  }
}

}  // namespace lanewise::engine
