// Holds opcodes.def to NVIDIA's tools, on data/rare_instructions.txt and the code around it.
#include <fmt/core.h>

#include <set>
#include <sstream>

#include "sass/listing.hpp"
#include "sass/operands.hpp"
#include "support/text.hpp"
#include "toolchain/fixtures.hpp"

namespace lanewise::sass {
namespace {

using Registers = std::set<Register>;

std::string rare_kernel(unsigned architecture, const std::string& target) {
  std::string text = ".version 9.0 .target " + target + R"( .address_size 64
    .entry k(.param .b64 pointer, .param .b32 number) .maxntid 128 .minnctapersm 1 {
      .reg .b32 r<8>, u; .reg .b64 d<5>, ud, at; .reg .b16 h<2>; .reg .pred p<2>;
      ld.param.b64 ud, [pointer]; ld.param.b32 u, [number];
      mov.u32 r0, %tid.x; mad.wide.u32 at, r0, 64, ud;)";
  std::istringstream lines(read_file("data/rare_instructions.txt"));
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    unsigned first = 0;
    unsigned last = 0;
    if (!(words >> first >> last) || architecture < first || architecture > last) continue;
    text += R"(
      ld.volatile.v4.b32 {r4,r5,r6,r7}, [at]; ld.volatile.v2.b64 {d2,d3}, [at];
      ld.volatile.b64 d4, [at]; ld.volatile.b16 h1, [at]; setp.ne.b32 p1, r4, 0;)" +
            line.substr(words.tellg()) + R"(
      st.volatile.v4.b32 [at], {r0,r1,r2,r3}; st.volatile.v2.b64 [at], {d0,d1};
      @p0 st.volatile.b16 [at], h0;)";
  }
  return text + "}";
}

// The registers that nvdisasm's life ranges mark on each instruction's line. A panel for each
// register file has a column for each register, after a count whose heading is '#'.
std::vector<Registers> marked(const std::string& listing, char mark) {
  constexpr Register kFiles[] = {0, kPredicates, kUniformRegisters, kUniformPredicates};
  std::vector<Registers> all;
  std::vector<std::string_view> headings;
  for (const std::string_view line : split(listing, '\n')) {
    const std::size_t start = line.find("// |");
    if (start == std::string_view::npos) continue;
    const std::vector<std::string_view> panels = split(line.substr(start + 4), '|');
    if (panels[0].find('#') != std::string_view::npos) headings = panels;
    if (!trim(line).starts_with("/*")) continue;
    Registers& registers = all.emplace_back();
    for (std::size_t file = 0; file + 1 < panels.size(); ++file) {
      const std::string_view marks = panels[file].substr(headings.at(file).find('#') + 2);
      for (std::size_t number = 0; number < marks.size(); ++number) {
        if (marks[number] == mark || marks[number] == 'x') registers.insert(kFiles[file] + number);
      }
    }
  }
  return all;
}

// The life ranges stop at UR62.
Registers shown(std::vector<Register> all) {
  std::erase_if(all,
                [](Register each) { return each > kUniformRegisters + 62 && each < kPredicates; });
  return {all.begin(), all.end()};
}

class Opcodes : public toolchain::ToolchainTest, public testing::WithParamInterface<unsigned> {};

TEST_P(Opcodes, HaveRowsThatAgreeWithNvdisasm) {
  const std::string target = fmt::format("sm_{}{}", GetParam(), GetParam() >= 90 ? "a" : "");
  run({"ptxas", "-arch=" + target, "-o", "k.cubin",
       write("k.ptx", rare_kernel(GetParam(), target))});
  const std::vector<Instruction> code =
      disassemble(read_file(path("k.cubin")), "k.cubin").sections.at(0).instructions;
  const std::string ranges = capture_process({{require_tool(toolchain::Tool::nvdisasm), "-c",
                                               "-plr", "-lrm", "narrow", path("k.cubin")}})
                                 .output;
  const std::vector<Registers> written = marked(ranges, '^');
  const std::vector<Registers> read = marked(ranges, 'v');
  ASSERT_GT(written.size(), 300U);
  for (std::size_t i = 0; i < written.size(); ++i) {
    const Instruction& instruction = code.at(i);
    SCOPED_TRACE(to_string(instruction));
    ASSERT_NE(instruction.opcode, Opcode::UNKNOWN);
    if (instruction.info().latency == Latency::fixed) {
      EXPECT_GE(instruction.control.result_board, Control::kScoreboards);
    }
    // nvdisasm marks a call with all that the callee may use, and does not mark PR.
    const bool names_all_predicates =
        std::ranges::count(instruction.operands, Operand::Kind::predicates, &Operand::kind) != 0;
    if (instruction.does(Effect::calls) || names_all_predicates) continue;
    // From sm_100 on, it leaves out a texture's fourth channel.
    const Pipe pipe = instruction.info().pipe;
    if (pipe != Pipe::texture || GetParam() < 100) {
      EXPECT_EQ(shown(registers_written(instruction)), written[i]);
    }
    // These have registers that operands.hpp does not promise.
    if (pipe == Pipe::texture || instruction.info().latency == Latency::asynchronous ||
        (GetParam() / 10 == 8 && instruction.has("E"))) {
      EXPECT_THAT(shown(registers_read(instruction)), testing::IsSubsetOf(read[i]));
    } else {
      EXPECT_EQ(shown(registers_read(instruction)), read[i]);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Architectures, Opcodes, testing::Values(75, 80, 86, 89, 90, 100, 120),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace lanewise::sass
