// The printer and the linker: what comes out is PTX again.
#include <gmock/gmock.h>

#include "ptx/helpers.hpp"
#include "ptx/linker.hpp"
#include "ptx/printer.hpp"
#include "ptx/verifier.hpp"

namespace lanewise::ptx {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

// Each instruction's mnemonic, with all its places in the source.
std::vector<std::string> summary(const Module& module) {
  std::vector<std::string> lines;
  for (const Function& function : module.functions) {
    for (const BasicBlock& block : function.blocks) {
      for (const Instruction& instruction : block.instructions) {
        lines.push_back(mnemonic(instruction));
        for (const Location& place : source_locations(module, function, instruction)) {
          if (!place.file.ends_with(".ptx")) lines.back() += ' ' + to_string(place);
        }
      }
    }
  }
  return lines;
}

void expect_round_trip(const Module& module) {
  verify(module);
  const std::string printed = print(module);
  EXPECT_EQ(ptxas_errors(printed, module.target), "") << printed;
  const Module reparsed = parse(printed, "printed.ptx");
  EXPECT_EQ(print(reparsed), printed);
  EXPECT_EQ(summary(reparsed), summary(module));
}

TEST(Printer, RoundTripsNvccOutputAndHandwrittenText) {
  for (const char* path : {COMPILED_DIRECTORY "/lineinfo.ptx", COMPILED_DIRECTORY "/debug.ptx",
                           "data/handwritten.ptx"}) {
    SCOPED_TRACE(path);
    const Module module = parse(read_file(path), "in.ptx");
    EXPECT_EQ(ptxas_errors(read_file(path), module.target), "");
    expect_round_trip(module);
  }
}

TEST(Printer, KeepsWhatSteersPtxas) {
  const std::string printed = print(parse(read_file("data/handwritten.ptx"), "in.ptx"));
  for (const char* kept :
       {"again$1:\n\t.pragma \"nounroll\";", ".pragma \"used_bytes_mask 15\";\n\tld.global",
        ".u64 .ptr .global .align 16 out", ".reqntid 32, 2, 1", ".maxclusterrank 4",
        ".attribute(.managed)", ".noreturn", "0xFF00(generic(grid)+2)", "%envreg3", "%pm1_64",
        "%r3.b310, %r3.b0123", ".alias doubled, twice;"}) {
    EXPECT_THAT(printed, HasSubstr(kept));
  }
}

TEST(Printer, LabelsABlockThatAPassBranchesTo) {
  Module module = parse_kernel("@p bra end; mov.b32 r, 1; end: ret;");
  module.functions.back().blocks[0].instructions[0].operands[0].id = 1;
  EXPECT_THAT(print(module),
              AllOf(HasSubstr("bra $L__block1;\n$L__block1:"), Not(HasSubstr("end"))));
  expect_round_trip(module);
}

Module link_texts(std::string_view first, std::string_view second) {
  return link({parse(module_text(first), "a.ptx"), parse(module_text(second), "b.ptx")});
}

TEST(Linker, ResolvesNamesAcrossModules) {
  const Module module = link_texts(
      ".extern .func work(); .extern .global .u64 shared_table[]; .extern .func absent();\n"
      ".global .u32 own = 1; .func helper() { ret; } .file 1 \"common.h\" .file 2 \"a.cu\"\n"
      ".visible .entry k() { .reg .b64 d; .loc 2 5 1\n call work; call helper; ld.global.u64 d, "
      "[shared_table]; }",
      ".global .u32 own = 2; .visible .global .u64 shared_table[2] = {own}; .func helper() { exit; "
      "}\n"
      ".file 1 \"b.cu\" .file 2 \"common.h\"\n"
      ".visible .func work() { .loc 1 7 1\n .loc 2 9 1, function_name f, inlined_at 1 7 1\n call "
      "helper; }");
  const Function& work = module.functions[*find_function(module, "work")];
  const Instruction& call = work.blocks.at(0).instructions.at(0);
  EXPECT_EQ(print(module, work, call), "call helper$1");
  EXPECT_EQ(module.functions[call.operands[1].id].original_name, "helper");
  EXPECT_EQ(ptx_location(module, work, call), (Location{"b.ptx", 6}));
  EXPECT_EQ(source_locations(module, work, call),
            (std::vector<Location>{{"common.h", 9}, {"b.cu", 7}}));
  EXPECT_EQ(module.files.size(), 3U);
  EXPECT_FALSE(module.functions[*find_function(module, "absent")].is_defined());
  EXPECT_THAT(print(module), AllOf(HasSubstr("own = 1;"), HasSubstr("own$1 = 2;"),
                                   HasSubstr("shared_table[2] = {own$1};")));
  expect_round_trip(module);
}

TEST(Linker, GivesNoSymbolTheNameOfARegister) {
  const Module module = link_texts(".global .u32 x;",
                                   ".global .u32 x; .entry k() { .reg .b64 x$1; mov.u64 x$1, x; }");
  EXPECT_THAT(print(module), HasSubstr("mov.u64 x$1, x$2;"));
}

TEST(Linker, KeepsTheStrongestDefinition) {
  const struct {
    const char* first;
    const char* second;
    const char* kept;
  } cases[] = {
      {".weak .global .u8 x = 1;", ".weak .global .u8 x = 2;", ".weak .global .u8 x = 1;"},
      {".weak .global .u8 x = 1;", ".visible .global .u8 x = 2;", ".visible .global .u8 x = 2;"},
      {".common .global .align 8 .u8 x[2];", ".common .global .u8 x[4];", ".align 8 .u8 x[4];"},
      {".common .global .u8 x[2];", ".visible .global .u8 x[4] = {1};", "x[4] = {1};"},
      {".global .u8 x = 1;", ".visible .global .u8 x = 2;", ".visible .global .u8 x = 2;"},
      {".extern .shared .b8 x[];", ".extern .shared .align 16 .b8 x[];", ".align 16 .b8 x[];"},
      {".weak .func f() { trap; }", ".visible .func f() { exit; }", "{\n\texit;"},
      {".extern .func f(); .entry k() { call f; }",
       ".visible .func g() { ret; } .visible .func f(); .alias f, g;", "call g;"},
      {".extern .global .u64 y; .visible .global .u64 x = y;",
       ".extern .global .u64 x; .visible .global .u64 y = x;", "y = x;"},
  };
  for (const auto& [first, second, kept] : cases) {
    const Module module = link_texts(first, second);
    EXPECT_THAT(print(module), HasSubstr(kept));
    expect_round_trip(module);
  }
}

TEST(Linker, RefusesModulesThatDisagree) {
  const char* const cases[][3] = {
      {".visible .func f() {}", ".visible .func f() {}", "'f' is defined twice"},
      {".visible .global .u8 x;", ".visible .global .u8 x;", "'x' is defined twice"},
      {".visible .func x() {}", ".extern .global .u8 x;", "a variable in one module"},
      {".visible .global .u8 x[4];", ".extern .global .u8 x[8];", "another size"},
      {".visible .const .u8 x;", ".extern .global .u8 x;", "state space"},
      {".visible .func f(.param .b32 a) {}", ".extern .func f(.param .b64 a);", "other parameters"},
  };
  for (const auto& entry : cases) {
    EXPECT_THAT(
        error_of([&] { link_texts(entry[0], entry[1]); }),
        AllOf(StartsWith("b.ptx:2: error: "), HasSubstr(entry[2]), HasSubstr("see a.ptx:2")));
  }
}

}  // namespace
}  // namespace lanewise::ptx
