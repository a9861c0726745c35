#include "ptx/predicates.hpp"

#include <gtest/gtest.h>

#include "ptx/parser.hpp"

namespace lanewise::ptx {
namespace {

// The names of the predicates that hold for the instruction.
std::string kinds_of(const std::string& text) {
  const Module module = parse(
      ".version 8.6\n.target sm_100\n.address_size 64\n"
      ".extern .func vprintf(); .extern .func elsewhere(); .func here() { ret; }\n"
      ".entry k(.param .u32 n) { .reg .b32 %r; .reg .b64 %d; .reg .pred %p; .param .b32 own;" +
          text + " L: ret; }",
      "k.ptx");
  const Function& kernel = module.functions.back();
  const Instruction& code = kernel.blocks[0].instructions[0];
  const std::pair<const char*, bool> kinds[] = {
      {"branch", is_conditional_branch(code)},
      {"return", is_return(code)},
      {"printf", is_printf(module, code)},
      {"unknown", runs_unknown_code(module, code)},
      {"barrier", is_barrier(code)},
      {"block", is_block_barrier(code)},
      {"atomic", is_atomic(code)},
      {"address", sole_address(code) != nullptr && sole_address(code)->address},
      {"plain", is_plain_access(code)},
      {"read-only", is_read_only_load(code)},
      {"parameter", loads_kernel_parameter(kernel, code)},
      {"polls", polls(code)}};
  std::string names;
  for (const auto& [name, holds] : kinds) {
    if (holds) names.append(names.empty() ? "" : " ").append(name);
  }
  return names;
}

TEST(Predicates, SortInstructionsIntoTheirKinds) {
  const std::pair<const char*, const char*> cases[] = {
      {"bra L;", ""},
      {"@%p bra L;", "branch"},
      {"@%p exit;", "branch return"},
      {"@%p trap;", ""},
      {"call vprintf;", "printf"},
      {"call elsewhere;", "unknown"},
      {"call here;", ""},
      {"bar.sync 0;", "barrier block"},
      {"bar.sync 0, 64;", "barrier"},
      {"bar.warp.sync -1;", ""},
      {"st.u32 [%d], %r;", "address plain"},
      {"ld.global.nc.u32 %r, [%d];", "address plain read-only"},
      {"ld.volatile.u32 %r, [%d];", "address polls"},
      {"ld.param.u32 %r, [n];", "address plain parameter"},
      {"ld.param.u32 %r, [own];", "address plain"},
      {"st.bulk [%d], 64, 0;", "address"},
      {"atom.add.u32 %r, [%d], 1;", "atomic address polls"},
      {"red.add.u32 [%d], 1;", "atomic address"},
      {"red.async.relaxed.cluster.mbarrier::complete_tx::bytes.add.u32 [%d], 1, [%d];", "atomic"}};
  for (const auto& [text, kinds] : cases) EXPECT_EQ(kinds_of(text), kinds) << text;
}

}  // namespace
}  // namespace lanewise::ptx
