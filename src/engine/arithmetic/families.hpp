// The lowerings of each family of instructions, and what the families share.
#pragma once

#include "engine/arithmetic/statement.hpp"

namespace lanewise::engine::lowering {

// lower_integer.cpp
void lower_integer_add(Statement& statement);       // add, addc, sub, subc
void lower_integer_multiply(Statement& statement);  // mul, mad, madc, mul24, mad24
void lower_integer_divide(Statement& statement);    // div, rem
void lower_integer_extreme(Statement& statement);   // min, max
void lower_integer_sign(Statement& statement);      // abs, neg
void lower_sad(Statement& statement);
void lower_dp4a(Statement& statement);
void lower_dp2a(Statement& statement);

// lower_bits.cpp
void lower_mov(Statement& statement);
void lower_logic(Statement& statement);  // and, or, xor, not, cnot
void lower_lop3(Statement& statement);
void lower_shift(Statement& statement);  // shl, shr
void lower_shf(Statement& statement);
void lower_prmt(Statement& statement);
void lower_bit_count(Statement& statement);  // popc, clz
void lower_bfind(Statement& statement);
void lower_fns(Statement& statement);
void lower_brev(Statement& statement);
void lower_bfe(Statement& statement);
void lower_bfi(Statement& statement);
void lower_szext(Statement& statement);
void lower_bmsk(Statement& statement);

// lower_compare.cpp
void lower_setp(Statement& statement);
void lower_set(Statement& statement);
void lower_selp(Statement& statement);
void lower_slct(Statement& statement);
void lower_testp(Statement& statement);
ptx::Modifier take_comparison(Statement& statement);
Term compare_integers(ptx::Modifier comparison, Term a, Term b, unsigned bits, Sign sign);

// lower_float.cpp
void lower_float_arithmetic(Statement& statement);  // add, sub, mul, fma, mad
void lower_float_divide(Statement& statement);      // div, rcp
void lower_sqrt(Statement& statement);
void lower_rsqrt(Statement& statement);
void lower_float_extreme(Statement& statement);  // min, max
void lower_float_sign(Statement& statement);     // abs, neg
void lower_copysign(Statement& statement);
void lower_transcendental(Statement& statement);  // sin, cos, lg2, ex2, tanh

// lower_convert.cpp
void lower_cvt(Statement& statement);

// lower_video.cpp
void lower_scalar_video(
    Statement& statement);  // vadd, vsub, vabsdiff, vmin, vmax, vshl, vshr, vset
void lower_vmad(Statement& statement);
void lower_simd_video(Statement& statement);  // the same names with 2 or 4, and vavrg

}  // namespace lanewise::engine::lowering
