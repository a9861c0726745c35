// The straight-line pieces that random kernels are made of. A $ and a letter is filled in:
//
//   $d $s  a 32-bit register to write, and a register or literal to read     $r  a register to read
//   $D $S  the same with 64 bits          $p $q  a predicate to write, and to read
//   $u  a register that is likely uniform    $i  a literal    $k  a shift    $m  a mask
//   $t  u32 or s32    $c  a comparison    $x  a thread id    $b  a uniform special register
//
// %t, %a, %a2 and %c are scratch, %out points to the thread's own words, and %block to its block's.
#pragma once

#include <string_view>

namespace lanewise::fuzz {

// NOLINTBEGIN(bugprone-suspicious-missing-comma): long snippets span lines

inline constexpr std::string_view kLinear[] = {
    "mov.u32 $d, $s;",
    "mov.u32 $d, $i;",
    "mov.u32 $d, $b;",
    "add.$t $d, $r, $s;",
    "add.$t $d, $r, $i;",
    "sub.$t $d, $s, $r;",
    "neg.s32 $d, $r;",
    "not.b32 $d, $r;",
    "mul.lo.$t $d, $r, $i;",
    "mad.lo.$t $d, $r, $u, $s;",
    "shl.b32 $d, $r, $k;",
    "mul.wide.$t $D, $r, $i;",
    "mad.wide.$t $D, $r, $i, $S;",
    "cvt.u64.$t $D, $r;",
    "cvt.u32.u64 $d, $S;",
    "add.s64 $D, $S, $S;",
    "sub.s64 $D, $S, $S;",
    "shl.b64 $D, $S, $k;",
    "mov.b64 $D, {$r, $u};",
    "mov.b64 {%t, $d}, $S;",
    "mov.b64 {$d, %t}, $S;",
    "selp.b32 $d, $s, $s, $q;",
};

inline constexpr std::string_view kNonlinear[] = {
    "and.b32 $d, $r, $m;",
    "and.b32 $d, $r, $s;",
    "or.b32 $d, $r, $m;",
    "xor.b32 $d, $r, $m;",
    "shl.b32 %t, $u, $k; or.b32 $d, %t, $r;",
    "shr.$t $d, $r, $k;",
    "shr.$t $d, $r, $u;",
    "shl.b32 $d, $r, $u;",
    "shr.s64 $D, $S, $k;",
    "and.b64 $D, $S, $m;",
    "div.$t $d, $r, 32;",
    "rem.$t $d, $r, 32;",
    "rem.u32 $d, $r, 7;",
    "min.$t $d, $r, $s;",
    "max.$t $d, $r, $s;",
    "mul.lo.$t $d, $r, $r;",
    "mul.hi.$t $d, $r, $i;",
    "mul24.lo.$t $d, $r, $s;",
    "bfe.$t $d, $r, $k, $k;",
    "bfi.b32 $d, $r, $r, $k, $k;",
    "cvt.s32.s16 $d, $r;",
    "cvt.u16.u32 $d, $r;",
    "cvt.s8.s32 $d, $r;",
    "popc.b32 $d, $r;",
    "add.cc.u32 $d, $r, $s; addc.u32 $d, $u, 0;",
    "cvt.rn.f32.s32 %f, $r; fma.rn.f32 %f, %f, 0f3FC00000, 0f40000000; cvt.rzi.s32.f32 $d, %f;",
    "and.pred $p, $q, $q;",
    "or.pred $p, $q, $q;",
    "xor.pred $p, $q, $q;",
    "not.pred $p, $q;",
    "setp.$c.$t $p, $r, $s;",
    "setp.$c.or.$t $p|%c, $r, $s, !$q;",
};

// ptxas may contract these.
inline constexpr std::string_view kUnrounded[] = {
    "cvt.rn.f32.s32 %f, $r; add.f32 %f, %f, 0f3F400000; mov.b32 $d, %f;",
    "cvt.rn.f32.s32 %f, $r; sub.f32 %f, 0f40400000, %f; mov.b32 $d, %f;",
    "cvt.rn.f32.s32 %f, $r; mul.f32 %f, %f, 0fBE99999A; mov.b32 $d, %f;",
    "{ .reg .f32 %g; cvt.rn.f32.s32 %f, $r; mul.f32 %g, %f, 0f3E99999A; cvt.rn.f32.u32 %f, $r; "
    "sub.f32 %f, %f, %g; mov.b32 $d, %f; }",
    "{ .reg .f32 %g; cvt.rn.f32.s32 %f, $r; mul.f32 %g, %f, %f; mov.b32 $d, %g; "
    "add.f32 %f, %g, %f; mov.b32 $d, %f; }",
};

inline constexpr std::string_view kThreadIds[] = {
    "mov.u32 $d, $x;",
    "mov.u32 %t, $x; add.u32 $d, %t, $u;",
    "mov.u32 %t, $x; mad.lo.u32 $d, $u, 32, %t;",
    "mov.u32 %t, $x; mad.lo.u32 $d, %t, $i, $i;",
    "mov.u32 %t, %ntid.x; mul.lo.u32 %n, %t, $u; mov.u32 %t, %tid.x; add.u32 $d, %n, %t;",
    "mov.u32 %t, %tid.y; mov.u32 %n, %tid.x; mad.lo.u32 $d, %t, 16, %n;",
};

// Each sets %c.
inline constexpr std::string_view kConditions[] = {
    "setp.$c.$t %c, $r, $s;",
    "setp.$c.$t %c, $r, $i;",
    "setp.$c.s64 %c, $S, $S;",
    "and.b32 %t, $r, 1; setp.eq.u32 %c, %t, 0;",
    "and.b32 %t, $r, 6; setp.ne.u32 %c, %t, 2;",
    "add.u32 %t, $r, $u; setp.$c.$t %c, %t, $r;",
    "mov.pred %c, $q;",
};

// Each leaves a byte offset below 16 in %a.
inline constexpr std::string_view kOffset = "and.b32 %t, $r, 3; mul.wide.u32 %a, %t, 4;";

inline constexpr std::string_view kMemory[] = {
    "mov.u64 %a2, table; add.u64 %a, %a, %a2; ld.global.u32 $d, [%a];",
    "mov.u64 %a2, table; add.u64 %a, %a, %a2; ld.global.nc.s8 $d, [%a+1];",
    "mov.u64 %a2, constants; add.u64 %a, %a, %a2; ld.const.u32 $d, [%a];",
    "mov.u64 %a2, stack; add.u64 %a, %a, %a2; st.local.u32 [%a], $r;",
    "mov.u64 %a2, stack; add.u64 %a, %a, %a2; ld.local.u32 $u, [%a];",
    "cvta.local.u64 %pointer, stack;",
    "cvta.global.u64 %pointer, table;",
    "cvta.local.u64 %a, stack; selp.b64 %pointer, %a, %pointer, $q;",
    "add.u64 %a, %a, %pointer; ld.u32 $d, [%a];",
    "ld.u32 $u, [%pointer];",
    "st.global.u32 [%out+4], $r;",
    "ld.global.u32 $d, [%out+4];",
    "atom.global.add.u32 $d, [%out+4], $r;",
    "red.global.add.u32 [%block], $r;",
};

// Accesses that overlap each other in whole or in part, some through registers of their own.
inline constexpr std::string_view kNeighbours[] = {
    "st.local.u32 [stack+4], $r;",
    "st.local.u8 [stack+7], $r;",
    "ld.local.v2.u32 {$d, %t}, [stack];",
    "ld.local.u16 $d, [stack+6];",
    "@$q ld.local.u32 $d, [stack+4];",
    "@!$q st.global.u16 [%out+6], $r;",
    "{ .reg .b64 %b; add.u64 %b, %out, 8; st.global.u8 [%b+-3], $r; }",
    "{ .reg .b64 %b; .reg .b32 %v; add.u64 %b, %out, 4; ld.u32 %v, [%b]; add.u32 %sum, %sum, %v; }",
    "{ .reg .b32 %v; ld.global.u8 %v, [%out+5]; xor.b32 $d, $r, %v; }",
    "{ .reg .b32 %v; ld.global.u32 %v, [table+8]; add.u32 $d, $r, %v; }",
};

// For places that every thread of the block comes to, once.
inline constexpr std::string_view kBarriers[] = {
    "bar.sync 0;",
    "bar.red.popc.u32 $u, 0, $q;",
    "mov.u64 %a, tile; mad.wide.u32 %a, %thread, 4, %a; st.shared.u32 [%a], $r; bar.sync 0; "
    "ld.shared.u32 $u, [tile]; bar.sync 0;",
};

// The same, in blocks of whole warps.
inline constexpr std::string_view kWarpOperations[] = {
    "vote.sync.ballot.b32 $u, $q, -1;",
    "vote.sync.any.pred $p, $q, -1;",
    "redux.sync.add.u32 $u, $r, -1;",
    "shfl.sync.idx.b32 $u, $r, $s, 31, -1;",
    "shfl.sync.idx.b32 $u, $r, 3, 0x101F, -1;",
    "shfl.sync.idx.b32 $u, $r, 20, 15, -1;",
    "shfl.sync.bfly.b32 $d|$p, $r, 1, 31, -1;",
    "shfl.sync.up.b32 $d|$p, $r, 4, 0, -1;",
    "mov.u32 %t, %laneid; setp.lt.u32 %c, %t, 16; selp.b32 %t, 0xFFFF, 0xFFFF0000, %c; "
    "vote.sync.ballot.b32 $u, $q, %t;",
};

inline constexpr std::string_view kActiveLanes[] = {
    "activemask.b32 $u;",
    "activemask.b32 %t; vote.sync.ballot.b32 $u, $q, %t;",
    "activemask.b32 %t; redux.sync.max.u32 $u, $r, %t;",
};

// NOLINTEND(bugprone-suspicious-missing-comma)

}  // namespace lanewise::fuzz
