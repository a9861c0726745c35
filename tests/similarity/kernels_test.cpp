// From PTX and SASS to signatures and matched parts.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <cstdlib>
#include <numeric>
#include <random>

#include "ptx/parser.hpp"
#include "similarity/comparison.hpp"
#include "similarity/hash.hpp"
#include "similarity/lifting.hpp"
#include "support/file.hpp"

namespace lanewise::similarity {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

std::string module_text(const std::string& body, const std::string& name = "k",
                        const std::string& before = "") {
  return ".version 9.0\n.target sm_80\n.address_size 64\n" + before + ".entry " + name +
         "(.param .u64 data) {\n.reg .pred %p<8>; .reg .b32 %r<8>; .reg .b64 %d;\n" + body + "}\n";
}

Kernel from_ptx(const std::string& text, const std::vector<engine::FunctionCounts>& counts = {}) {
  const ptx::Module module = ptx::parse(text, "k.ptx");
  return describe(lift(module, module.functions.size() - 1, counts));
}

Kernel from_sass(const std::vector<std::string>& lines, std::uint32_t parameter_offset = 0x160) {
  std::string text = ".section .text.k,\"ax\"\n";
  for (const std::string& line : lines) text += (line.ends_with(':') ? "" : "/*0*/ ") + line + "\n";
  sass::Listing listing = sass::parse_listing(text, "k.cubin");
  listing.sections.at(0).parameter_offset = parameter_offset;
  return describe(lift(listing, listing.sections[0]));
}

double distance(const Kernel& first, const Kernel& second, Measure measure = Measure::dataflow) {
  return Query(measure, first.signature).distance_to(second.signature);
}

// A kernel with any control flow, irreducible too, that can be written out in many ways.
class RandomKernel {
 public:
  explicit RandomKernel(std::mt19937& random) : blocks_(3 + random() % 10) {
    const char* const forms[] = {
        "add.s32 %r{0}, %r{1}, %r{2};",     "mul.lo.s32 %r{0}, %r{1}, %r{2};",
        "xor.b32 %r{0}, %r{1}, 77;",        "ld.global.u32 %r{0}, [%d+64];",
        "st.global.u32 [%d], %r{1};",       "fma.rn.f32 %r{0}, %r{1}, %r{2}, %r{0};",
        "setp.lt.s32 %p{0}, %r{1}, %r{2};", "@%p{2} mov.u32 %r{0}, %tid.x;"};
    for (Block& block : blocks_) {
      for (auto count = 1 + random() % 5; count > 0; --count) {
        block.steps.push_back({forms[random() % 8], {random() % 8, random() % 8, random() % 8}});
      }
      block.predicate = random() % 8;
      block.taken = random() % (blocks_.size() + 1);
    }
  }

  // Without `random`, in the plain order and with the plain names.
  std::string text(std::mt19937* random) const {
    std::vector<std::size_t> order(blocks_.size() + 1);
    std::vector<std::size_t> names(8);
    std::iota(order.begin(), order.end(), 0);
    std::iota(names.begin(), names.end(), 0);
    if (random != nullptr) {
      std::ranges::shuffle(order, *random);
      std::ranges::shuffle(names, *random);
    }
    std::string body = "ld.param.u64 %d, [data];\n";
    if (order[0] != 0) body += "bra B0;\n";
    for (std::size_t position = 0; position < order.size(); ++position) {
      const std::size_t follower = position + 1 < order.size() ? order[position + 1] : order.size();
      body += fmt::format("B{}:\n", order[position]) + block_text(order[position], follower, names);
    }
    return module_text(body, random != nullptr ? "other_name" : "k");
  }

 private:
  struct Block {
    std::vector<std::pair<const char*, std::array<std::size_t, 3>>> steps;
    std::size_t predicate = 0;
    std::size_t taken = 0;  // otherwise it goes on to the next by number
  };

  std::string block_text(std::size_t index, std::size_t follower,
                         const std::vector<std::size_t>& names) const {
    if (index == blocks_.size()) return "ret;\n";
    const Block& block = blocks_[index];
    std::string text;
    for (const auto& [form, at] : block.steps) {
      text += fmt::format(fmt::runtime(form), names[at[0]], names[at[1]], names[at[2]]) + "\n";
    }
    if (follower == block.taken)
      return text + fmt::format("@!%p{} bra B{};\n", names[block.predicate], index + 1);
    text += fmt::format("@%p{} bra B{};\n", names[block.predicate], block.taken);
    return follower == index + 1 ? text : text + fmt::format("bra B{};\n", index + 1);
  }

  std::vector<Block> blocks_;
};

TEST(Dataflow, IgnoresNamesRegistersAndTheOrderOfBlocks) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the test must repeat
  Kernel previous = from_ptx(RandomKernel(random).text(nullptr));
  int fooled = 0;
  for (int trial = 0; trial < 300; ++trial) {
    const RandomKernel source(random);
    const std::string changed_text = source.text(&random);
    const Kernel plain = from_ptx(source.text(nullptr));
    const Kernel changed = from_ptx(changed_text);
    ASSERT_EQ(distance(plain, changed), 0) << source.text(nullptr) << changed_text;
    ASSERT_GT(distance(plain, previous), 0.1);
    fooled += distance(plain, changed, Measure::euclidean) > 0;
    previous = plain;
  }
  EXPECT_GT(fooled, 200) << "the blocks were hardly reordered";
}

TEST(Dataflow, TellsWiringApartWhereOpcodesDoNot) {
  const std::string start = "ld.param.u64 %d, [data]; ld.global.u32 %r0, [%d]; popc.b32 %r1, %r0;";
  const Kernel chain = from_ptx(module_text(start + "not.b32 %r2, %r1; st.global.u32 [%d], %r2;"));
  const Kernel reusing =
      from_ptx(module_text(start + "not.b32 %r1, %r1; st.global.u32 [%d], %r1;"));
  const Kernel fork = from_ptx(module_text(start + "not.b32 %r2, %r0; st.global.u32 [%d], %r2;"));
  EXPECT_EQ(distance(chain, reusing), 0);
  EXPECT_EQ(distance(chain, fork, Measure::opcodes), 0);
  // Four operations, each with two labels. The `not` differs in both, and the store in one.
  EXPECT_DOUBLE_EQ(distance(chain, fork), (1 - 5.0 / 11) / 6);
}

TEST(Dataflow, SeesThroughTheIdiomsAndLayoutOfSass) {
  const Kernel turing =
      from_sass({"S2R R0, SR_TID.X", "IMAD.MOV.U32 R5, RZ, RZ, 0x4",
                 "IMAD.WIDE R2, R0, R5, c[0x0][0x160]", ".L_0:", "LDG.E.SYS R4, [R2+0x40]",
                 "IADD3 R0, R0, 0x1, RZ", "ISETP.GE.AND P0, PT, R0, c[0x0][0x168], PT",
                 "FMUL R4, R4, 3", "@!P0 BRA `(.L_0)", "STG.E.SYS [R2], R4", "EXIT"});
  const Kernel hopper = from_sass(
      {"S2R R9, SR_TID.X", "LDC.64 R6, c[0x0][0x210]", "IMAD.WIDE R6, R9, 0x4, R6", "BRA `(.L_1)",
       ".L_0:", "STG.E desc[UR4][R6.64], R1", "EXIT", ".L_1:", "LDG.E R1, desc[UR4][R6.64+0x40]",
       "ULDC UR6, c[0x0][0x218]", "VIADD R9, R9, 0x1", "ISETP.GT.AND P3, PT, UR6, R9, PT",
       "FMUL R1, R1, 3", "@!P3 BRA `(.L_0)", "BRA `(.L_1)"},
      0x210);
  EXPECT_EQ(distance(turing, hopper), 0);
  EXPECT_GT(distance(turing, hopper, Measure::opcodes), 0.3);
}

const char* const kLoopBody = R"(
  ld.param.u64 %d, [data];
LOOP:
  ld.global.u32 %r0, [%d];
  mul.f32 %r1, %r1, %r0;
  setp.ne.u32 %p0, %r0, 1000;
  @%p0 bra LOOP;
  st.global.u32 [%d], %r1;
  ret;
)";

TEST(Frequencies, AreEstimatedWithoutAProfileAndCountedWithOne) {
  const Kernel estimated = from_ptx(module_text(kLoopBody));
  EXPECT_FALSE(estimated.identity.profiled);
  EXPECT_NEAR(estimated.signature.transitions.at(2, 2), 0.88, 1e-6);
  EXPECT_NEAR(estimated.body.blocks.at(2).frequency, 1 / 0.12, 1e-6);

  const Kernel counted = from_ptx(module_text(kLoopBody),
                                  {{0, {{10}, {40}, {10}}, {{0, 1, 10}, {1, 1, 30}, {1, 2, 10}}}});
  EXPECT_TRUE(counted.identity.profiled);
  EXPECT_TRUE(counted.signature.transitions.graph() == graph::Graph({{1}, {2}, {2, 3}, {4}, {}}));
  EXPECT_EQ(counted.signature.transitions.at(2, 2), 0.75);
  EXPECT_EQ(counted.signature.transitions.at(3, 4), 1);
  EXPECT_EQ(counted.warp_instructions, 10 * 1 + 40 * 4 + 10 * 2);
  EXPECT_THAT(counted.signature.mixes[2], ElementsAre(1, 1, 1, 1, 0));
  EXPECT_FLOAT_EQ(counted.executed_mix[static_cast<int>(Category::memory)], 5.0F / 17);
  EXPECT_GT(distance(estimated, counted), 0);
}

TEST(Frequencies, FollowCalls) {
  const Kernel kernel =
      from_ptx(module_text("AGAIN: call helper; call helper; @%p0 bra AGAIN; ret;", "k",
                           ".func helper() { membar.gl; ret; }\n"));
  ASSERT_EQ(kernel.body.blocks.size(), 4U);
  EXPECT_NEAR(kernel.body.blocks[2].frequency, 2 / 0.12, 1e-6);
}

TEST(Lifting, TakesOddKernels) {
  for (const char* body :
       {"", "ret;", "SPIN: bra SPIN;", "A: bra B; B: bra A;", "trap;", "@%p0 trap;",
        "ret; add.s32 %r0, %r0, 1;", "call itself;", "call nothing;"}) {
    const Kernel kernel = from_ptx(
        module_text(body, "k", ".func itself() { call itself; ret; }\n.func nothing() { ret; }\n"));
    for (const std::string_view name : kMeasureNames) {
      EXPECT_EQ(distance(kernel, kernel, find_measure(name)), 0) << body << name;
    }
    EXPECT_LE(match_regions(kernel.body, kernel.body).size(), 1U) << body;
  }
}

TEST(Features, ChangeOnlyWithTheIndexVersion) {
  std::uint64_t digest = 0;
  const Kernel sass = from_sass(
      {"S2R R0, SR_TID.X", "LDS.64 R2, [R0+0x80]", "DADD R2, R2, 1.5", "STS.64 [R0], R2", "EXIT"});
  for (const Kernel& kernel : {from_ptx(module_text(kLoopBody)), sass}) {
    for (const Feature& feature : kernel.signature.features)
      digest = hash(digest, feature.key, feature.weight);
    for (const Feature& feature : kernel.signature.opcodes)
      digest = hash(digest, feature.key, feature.weight);
  }
  EXPECT_EQ(std::pair(kIndexVersion, digest), std::pair(1U, std::uint64_t{14978848789846865096U}))
      << "saved indexes no longer compare with new kernels: raise kIndexVersion";
}

TEST(Regions, AreLoopsAndConditionalsWithOneWayIn) {
  // 1 and 2 test `a && b`, which guards 3. 4 to 6 are a loop around the loop 5.
  const Body body{.successors = {{1}, {2, 4}, {3, 4}, {4}, {5}, {5, 6}, {4, 7}, {}}};
  std::vector<std::string> found;
  for (const Region& region : find_regions(body)) {
    found.push_back(fmt::format("{} {}-{} {}", name_of(region.kind), region.blocks.front(),
                                region.blocks.back(), region.loop_depth));
  }
  EXPECT_THAT(found, ElementsAre("kernel 1-6 0", "loop 4-6 2", "loop 5-5 1", "conditional 2-3 0"));
}

TEST(Regions, TakeTheirLinesFromTheFunctionThatHoldsThem) {
  SourceMap sources;
  const SourceMap::Id call = sources.add("main.cu", 9);
  const std::vector<SourceMap::Id> inlined{sources.add("loop.cuh", 3, call),
                                           sources.add("loop.cuh", 5, call)};
  EXPECT_EQ(sources.range(inlined).file, "loop.cuh");
  const LineRange around = sources.range(std::vector{inlined[0], sources.add("main.cu", 12)});
  EXPECT_EQ(std::tuple(around.file, around.first, around.last), std::tuple("main.cu", 9, 12));
}

class CompiledKernels : public testing::Test {
 protected:
  // The tests share their listings, and leave the user's cache alone.
  CompiledKernels() { ::setenv("LANEWISE_CACHE", LANEWISE_TEST_BUILD "/cache", 1); }

  static Corpus read(const CorpusOptions& options, std::vector<std::filesystem::path> more = {}) {
    more.emplace_back(LANEWISE_TEST_BUILD "/kernels.fatbin");
    return read_corpus(more, options);
  }

  static const Kernel& find(const Corpus& corpus, const std::string& name,
                            std::uint32_t architecture) {
    for (const Kernel& kernel : corpus.kernels) {
      if (kernel.identity.name == name && kernel.identity.architecture == architecture)
        return kernel;
    }
    throw std::runtime_error("no kernel " + name);
  }

  static void expect_planted_loop(const Kernel& original, const Kernel& host) {
    std::vector<RegionMatch> loops = match_regions(original.body, host.body);
    std::erase_if(loops, [](const RegionMatch& match) {
      return match.first.region.kind != Region::Kind::loop;
    });
    ASSERT_EQ(loops.size(), 2U);
    for (const auto& [match, first_line] : {std::pair(loops[0], 5U), {loops[1], 8U}}) {
      EXPECT_GT(match.score, 0.75);
      EXPECT_THAT(match.first.lines.file, HasSubstr("kernels.cu"));
      EXPECT_EQ(match.first.lines.first, first_line);
      EXPECT_EQ(match.second.lines.first, first_line + 22);
      EXPECT_EQ(match.blocks.size(), match.first.region.blocks.size());
      EXPECT_GT(match.first.share, match.second.share);
    }
    EXPECT_EQ(loops[0].second.region.loop_depth, 2U);
    EXPECT_GT(loops[0].first.share, 0.8);
    // The nest's mapping takes the inner loop's blocks to the inner loop's.
    for (const BlockPair& pair : loops[0].blocks) {
      EXPECT_EQ(std::ranges::count(loops[1].first.region.blocks, pair.first),
                std::ranges::count(loops[1].second.region.blocks, pair.second));
    }
  }
};

TEST_F(CompiledKernels, FindTheirOwnBuildsForOtherArchitectures) {
  for (const std::uint32_t newer : {90, 120}) {
    const Comparison result = compare(read({.architectures = {75, newer}}), {});
    ASSERT_EQ(result.corpus.kernels.size(), 10U);
    for (std::size_t index = 0; index < 10; ++index) {
      const Identity& identity = result.corpus.kernels[index].identity;
      EXPECT_TRUE(identity.is_sass);
      EXPECT_EQ(result.corpus.kernels[result.nearest[index]].identity.name, identity.name) << newer;
    }
  }
}

TEST_F(CompiledKernels, ShowAPlantedLoopNest) {
  const Corpus sass = read({.architectures = {75, 90}});
  expect_planted_loop(find(sass, "escape", 75), find(sass, "shade", 90));
  EXPECT_THAT(match_regions(find(sass, "escape", 90).body, find(sass, "tally", 90).body),
              testing::IsEmpty());
  const Corpus ptx = read({.code = CodeChoice::ptx});
  EXPECT_FALSE(ptx.kernels.at(0).identity.is_sass);
  expect_planted_loop(find(ptx, "escape", 75), find(ptx, "shade", 75));
}

TEST_F(CompiledKernels, AreAssembledForAnArchitectureThatTheFileLacks) {
  const Corpus corpus = read(
      {.architectures = {86, 70}, .wanted = [](const std::string& name) { return name == "add"; }});
  ASSERT_EQ(corpus.kernels.size(), 1U);
  EXPECT_TRUE(find(corpus, "add", 86).identity.is_sass);
  ASSERT_EQ(corpus.skipped.size(), 1U);
  EXPECT_THAT(corpus.skipped[0].what(), HasSubstr("no code for sm_70"));
}

TEST_F(CompiledKernels, AreReadThoughOtherFilesAndKernelsAreNot) {
  const TemporaryDirectory directory;
  const std::filesystem::path cut = directory.path() / "cut.fatbin";
  const std::filesystem::path mixed = directory.path() / "mixed.ptx";
  write_file_atomically(cut, read_file(LANEWISE_TEST_BUILD "/kernels.fatbin").substr(0, 500));
  write_file_atomically(mixed, module_text("ret;", "good", ".entry bad() { frobnicate; }\n"));
  const Corpus corpus = read({.code = CodeChoice::ptx}, {cut, directory.path() / "absent", mixed});
  EXPECT_EQ(corpus.kernels.size(), 6U);
  std::vector<std::string> messages;
  std::ranges::transform(corpus.skipped, std::back_inserter(messages), &InputError::what);
  EXPECT_THAT(messages, ElementsAre(HasSubstr("cut.fatbin: "), HasSubstr("absent: "),
                                    AllOf(HasSubstr("mixed.ptx:4: "), HasSubstr("kernel bad"))));
}

}  // namespace
}  // namespace lanewise::similarity
