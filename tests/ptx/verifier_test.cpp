#include "ptx/verifier.hpp"

#include <gmock/gmock.h>

#include "ptx/helpers.hpp"
#include "ptx/opcodes.hpp"
#include "ptx/verify/forms.hpp"

namespace lanewise::ptx {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

TEST(Verifier, AcceptsWhatPtxasAccepts) {
  const std::string text = kernel_text(R"(
    add.sat.s32 r, u, 1;  add.rn.f32x2 d, d, d;  add.f32.f16 f, h, f;  mad.wide.s32 d, r, r, d;
    madc.hi.cc.u32 r, r, r, r;  fma.rn.relu.bf16x2 r, r, r, r;  max.NaN.abs.f32 f, f, f, 1.0;
    setp.lo.u32 _|q, r, 1;  setp.gtu.xor.f16x2 p|q, r, r, !p;  set.eq.f32.b16 f, h, h;
    selp.b32 r, 0f3F800000, 2, !p;  slct.ftz.u64.f32 d, d, d, f;  lop3.or.b32 _|p, r, r, r, 0xE8, q;
    cvt.u16.u8 r, d;  cvt.u32.u16 r, %tid.x;  cvt.rn.satfinite.e4m3x2.f32 h, f, f;
    cvt.pack.sat.u8.s32.b32 r, r, r, 0;  cvt.rzi.s16.bf16 h, h;  mov.u16 h, %ntid.y;
    mov.b64 d, {%clock, 1};  mov.b64 {h, _, _, _}, d;  mov.u32 r, s+4;  cvta.shared.u64 d, s;
    ld.s8 d, [s+1];  ld.global.nc.L1::no_allocate.L2::cache_hint.v2.f32 {f, _}, [d], d;
    ld.shared::cluster.u32 r, [r];  st.release.gpu.u8 [g], r;  ld.local.u32 r, [4];
    atom.cas.b16 h, [d], h, h;  atom.global.add.v2.f32 {f, r}, [d], {f, f};  atom.inc.u32 _, [d], 1;
    red.add.noftz.f16x2 [d], r;  bar.red.popc.u32 r, 1, 64, !p;  barrier.cta.sync.aligned r;
    bar.warp.sync -1;  shfl.sync.bfly.b32 f|p, f, 1, 31, -1;  match.all.sync.b64 r|p, d, -1;
    redux.sync.min.abs.f32 f, f, -1;  elect.sync _|p, -1;  fence.proxy.async.shared::cta;
    cp.async.cg.shared.global.L2::128B [s], [g], 16, p;  mbarrier.try_wait.parity.shared.b64 p, [s], r;
    cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes [r], [d, {r}], [r];
    mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {d, d}, {d}, {d}, {d, d};
    vset2.u32.s32.lt.add r.h10, r.h02, r, r;  vshl.u32.u32.u32.wrap r.b1, r.h1, r, r;
    call (r), one, (7);)");
  EXPECT_EQ(ptxas_errors(text), "");
  EXPECT_EQ(error_of([&] { verify(parse(text, "m.ptx")); }), "");
}

TEST(Verifier, RefusesWhatPtxasRefuses) {
  const std::pair<const char*, const char*> cases[] = {
      {"frobnicate.u32 r, r;", "unknown instruction 'frobnicate.u32'"},
      {"L: bra.far L;", "unknown instruction 'bra.far'"},
      {"add.u32 r, r;", "'add.u32' takes 3 operands, not 2"},
      {"ret r;", "takes 0 operands, not 1"},
      {"bar.sync 0, 32, 1;", "at most 2 operands"},
      {"add r, r, r;", "lacks a type"},
      {"and.u32 r, r, r;", "cannot have the type .u32 there\n  fix: use .pred, .b16, .b32 or .b64"},
      {"neg.s32.s32 r, r;", "a type too many"},
      {"ld.global.f16 h, [d];", "cannot have the type .f16"},
      {"mul.u32 r, r, r;", "lacks a modifier\n  fix: add .lo, .hi or .wide"},
      {"setp.s32 p, r, r;", "add .eq, .ne, .lt, .le, .gt or .ge"},
      {"shfl.sync.b32 r, r, 1, 31, -1;", "add .up, .down, .bfly or .idx"},
      {"cvt.f32.u32 f, r;", "add .rn, .rz, .rm or .rp"},
      {"setp.lo.s32 p, r, r;", "cannot have .lo"},
      {"add.rn.rz.f32 f, f, f;", "cannot have .rz"},
      {"atom.add.b32 r, [d], 1;", "cannot have .add"},
      {"st.const.u32 [d], r;", "cannot work on .const"},
      {"cvta.u64 d, d;", "lacks a state space"},
      {"setp.eq.and.u32 p, r, r;", "takes 4 operands"},
      {"vote.sync.all.pred p, q;", "takes 3 operands"},
      {"add.u32 r, r, d;",
       "operand 3 of 'add.u32' is d, a .b64 register\n  fix: give a .b32 or .u32"},
      {"add.u32 r, f, r;", "is f, a .f32 register"},
      {"add.f32 f, u, f;", "is u, a .u32 register"},
      {"mul.wide.u32 r, r, r;", "operand 1"},
      {"ld.u64 r, [d];", "is r, a .b32 register"},
      {"selp.u32 r, r, r, r;", "give a .pred register"},
      {"ld.u8 p, [d];", "is p, a .pred register"},
      {"shfl.sync.up.b32 r|r, r, 1, 0, -1;", "give a .pred register"},
      {"add.u32 1, r, r;", "cannot be written"},
      {"add.u32 _, r, r;", "cannot be written"},
      {"mov.u32 %laneid, r;", "cannot be written"},
      {"add.u32 r, _, r;", "wrong kind"},
      {"add.u32 r, [d], r;", "load it first"},
      {"add.u32 r, -r, r;", "is negated"},
      {"add.u32 r, r.b0, r;", "selector"},
      {"vadd2.u32.u32.u32 r, r.b0123, r, r;", "selector"},
      {"vadd.u32.u32.u32.min r, r, r;", "lacks an operand"},
      {"add.u32 r, %tid.x, 1;", "with mov first"},
      {"mov.u64 d, %laneid;", "read it with mov.u32"},
      {"add.u64 d, g, 4;", "take its address with mov"},
      {"mov.f32 f, s;", "use .u64"},
      {"mov.f32 f, 1;", "such as 1.0"},
      {"add.u32 r, r, 1.5;", "write an integer"},
      {"add.f16 h, h, 1.0;", "move its bits"},
      {"bar.sync 16;", "write 0 to 15"},
      {"lop3.b32 r, r, r, r, r;", "an integer literal"},
      {"cp.async.ca.shared.global [r], [d], 5;", "write 4 or 8 or 16"},
      {"ld.v4.u32 {r, r}, [d];", "not a vector of 4"},
      {"st.u64 [d], {r, r};", "is a vector"},
      {"mov.b64 d, {r, h};", "is h, a .b16 register"},
      {"st.v8.u64 [d], {d, d, d, d, d, d, d, d};", "more than 32 bytes"},
      {"ld.u32 r, d;", "an address in brackets"},
      {"ld.global.u32 r, [r];", "use a .b64 or .u64 register"},
      {"ld.global.u32 r, [s];", "lies in .shared memory"},
      {"st.param.u64 [a], d;", "'a' is a parameter"},
      {"t: .calltargets one; bra t;", "the label of an instruction"},
      {"L: brx.idx r, L;", ".branchtargets"},
      {"call (r), one;", "0 arguments, but 'one' has 1"},
      {"call one, (r);", "0 results, but 'one' has 1"},
      {"call (r), one, (d);", "has 64 bits, but the callee's has 32"},
      {"call (r), one, (g);", "wrong kind"},
      {"call k, (d);", "is a kernel"},
      {"call d, (r);", "does not describe its callee"},
      {"t: .callprototype _ (.param .b64 _); call d, (r), t;", "has 32 bits"},
      {"t: .calltargets one; call (h), d, (r), t;", "result 1"},
  };
  for (const auto& [body, message] : cases) {
    const Module module = parse_kernel(body);
    EXPECT_THAT(error_of([&] { verify(module); }),
                AllOf(StartsWith("m.ptx:2: error: "), HasSubstr(message), HasSubstr("\n  fix: ")))
        << body;
    EXPECT_NE(ptxas_errors(kernel_text(body)), "") << body;
  }
}

TEST(Verifier, RefusesOnlyTheKernelWithAnUnknownInstruction) {
  const Module module =
      parse_module(".entry good() { ret; }\n.entry bad() { novel.op (1), {2, 3}; }");
  EXPECT_EQ(error_of([&] { verify(module, module.functions[0]); }), "");
  EXPECT_THAT(error_of([&] { verify(module, module.functions[1]); }), StartsWith("m.ptx:3:"));
}

TEST(Table, GivesEveryOpcodeAForm) {
#define OPCODE(identifier, spelling, ...) \
  EXPECT_FALSE(forms_of(Opcode::identifier).empty()) << spelling;
#include "ptx/opcodes.def"
}

TEST(Table, SaysWhatAnInstructionDoes) {
  using enum InstructionClass;
  using Rule = DivergenceRule;
  const struct {
    const char* body;
    InstructionClass instruction_class;
    Effects effects;
    Rule rule;
    std::string written;  // each register's name is one letter
    std::string read;
  } cases[] = {
      {"@p add.u32 r, u, 1;", integer, {}, Rule::operands, "r", "pu"},
      {"addc.cc.u32 r, r, u;",
       integer,
       {.reads_carry = true, .writes_carry = true},
       Rule::operands,
       "r",
       "ru"},
      {"set.lt.u32.f64 r, d, d;", f64, {}, Rule::operands, "r", "dd"},
      {"setp.lt.f16x2 p|q, r, r;", half, {}, Rule::operands, "pq", "rr"},
      {"mov.u32 r, %clock;", move, {.ordered = true}, Rule::operands, "r", ""},
      {"ld.v2.b32 {r, f}, [d];", memory, {.reads_memory = true}, Rule::load, "rf", "d"},
      {"st.volatile.u32 [d], r;",
       memory,
       {.writes_memory = true, .ordered = true},
       Rule::operands,
       "",
       "dr"},
      {"atom.add.u32 r, [d], u;", atomic, {true, true, false, true}, Rule::always, "r", "du"},
      {"mbarrier.init.b64 [d], r;",
       synchronization,
       {true, true, false, true},
       Rule::always,
       "",
       "dr"},
      {"bar.sync r;",
       synchronization,
       {.convergent = true, .ordered = true},
       Rule::uniform,
       "",
       "r"},
      {"bar.red.or.pred p, r, q;",
       synchronization,
       {.convergent = true, .ordered = true},
       Rule::uniform,
       "p",
       "rq"},
      {"match.all.sync.b32 r, u, -1;",
       warp_exchange,
       {.convergent = true},
       Rule::uniform,
       "r",
       "u"},
      {"match.any.sync.b32 r, u, -1;", warp_exchange, {.convergent = true}, Rule::always, "r", "u"},
      {"call (r), one, (u);", control, {true, true, true, true}, Rule::call, "r", "u"},
  };
  for (const auto& expected : cases) {
    SCOPED_TRACE(expected.body);
    const Function kernel = parse_kernel(expected.body).functions.back();
    const Instruction& instruction = kernel.blocks[0].instructions[0];
    const auto names = [&](const std::vector<RegisterId>& registers) {
      std::string letters;
      for (const RegisterId id : registers) letters += kernel.registers[id].name;
      return letters;
    };
    EXPECT_EQ(name_of(class_of(instruction)), name_of(expected.instruction_class));
    EXPECT_EQ(effects_of(instruction), expected.effects);
    EXPECT_EQ(divergence_rule(instruction), expected.rule);
    EXPECT_EQ(names(registers_written(instruction)), expected.written);
    EXPECT_EQ(names(registers_read(instruction)), expected.read);
  }
}

}  // namespace
}  // namespace lanewise::ptx
