// `lanewise similar` as a user runs it.
#include <gmock/gmock.h>

#include <algorithm>

#include "cli/lanewise_runner.hpp"
#include "support/text.hpp"

namespace lanewise {
namespace {

using testing::AllOf;
using testing::HasSubstr;

const std::string kFatbin = LANEWISE_TEST_BUILD "/kernels.fatbin";

class SimilarCommand : public cli::LanewiseTest {
 protected:
  SimilarCommand() { environment["LANEWISE_CACHE"] = built("cache"); }

  std::string contents(const char* name) const { return read_file(folder / name); }
};

TEST_F(SimilarCommand, ComparesWhatItCanReadInEveryFormat) {
  write("=a<b>,c.ptx",
        ".version 9.0\r\n.target sm_80\r\n.address_size 64\r\n.entry idle() { ret; }");
  write("notes.txt", "hello");
  const ProcessResult run = lanewise(
      {"similar", kFatbin, "notes.txt", "=a<b>,c.ptx", "--gpu", "h100", "--clusters", "3", "--json",
       "out.json", "--csv", "out.csv", "--dendrogram", "tree.svg", "--heat-map", "map.svg"});
  ASSERT_EQ(run.status, 0) << run.errors;
  EXPECT_THAT(run.errors, HasSubstr("notes.txt: warning: skipped"));
  EXPECT_THAT(run.output, AllOf(HasSubstr("6 kernels"), HasSubstr("3 clusters"),
                                HasSubstr("SASS for 5"), HasSubstr("static")));

  const Json document = Json::parse(contents("out.json"));
  EXPECT_EQ(document.at("schema").count(), 1U);
  EXPECT_EQ(document.at("measure").string(), "dataflow");
  EXPECT_EQ(document.at("kernels").at(0).at("architecture").count(), 90U);
  EXPECT_EQ(document.at("kernels").at(5).at("name").string(), "idle");
  EXPECT_EQ(document.at("kernels").at(5).at("file").string(), "=a<b>,c.ptx");
  EXPECT_EQ(document.at("clusters").elements().size(), 3U);
  EXPECT_EQ(document.at("skipped").elements().size(), 1U);
  const Json& distances = document.at("distances");
  for (std::size_t row = 0; row < 6; ++row) {
    for (std::size_t column = 0; column < 6; ++column) {
      const double distance = distances.at(row).at(column).number();
      EXPECT_EQ(distance, distances.at(column).at(row).number());
      EXPECT_EQ(distance == 0, row == column);
    }
  }

  EXPECT_THAT(contents("out.csv"), HasSubstr("\n5,\"'=a<b>,c.ptx\",idle,idle,ptx,80,static,"));
  EXPECT_EQ(std::ranges::count(contents("out.csv"), '\n'), 7);
  for (const char* picture : {"tree.svg", "map.svg"}) {
    EXPECT_THAT(contents(picture), AllOf(HasSubstr("idle (=a&lt;b&gt;,c.ptx"), HasSubstr("tally"),
                                         testing::EndsWith("</svg>\n")));
  }
}

TEST_F(SimilarCommand, MatchesThePartsOfTwoKernels) {
  const ProcessResult run =
      lanewise({"similar", kFatbin, "--code", "ptx", "--kernel", "escape|shade", "--save-index",
                "both.lwi", "--json", "out.json"});
  EXPECT_THAT(run.output,
              testing::ContainsRegex("loop nest .* kernels.cu:5-10 .* kernels.cu:27-32"))
      << run.errors;
  const Json document = Json::parse(contents("out.json"));
  const Json& region = document.at("matches").at(0).at("regions").at(0);
  EXPECT_EQ(region.at("mapping").elements().size(),
            region.at("first").at("blocks").elements().size());
}

// The index holds the sm_90 builds of data/kernels.cu, as version 1 of the format saved them.
TEST_F(SimilarCommand, OpensAnIndexOfFormat1) {
  const Json document =
      json_of({"similar", "--index", data("format1.lwi"), kFatbin, "--arch", "90"});
  ASSERT_EQ(document.at("kernels").elements().size(), 5U);
  for (const Json& kernel : document.at("kernels").elements())
    EXPECT_EQ(kernel.at("neighbours").at(0).at("name").string(), kernel.at("name").string());
}

TEST_F(SimilarCommand, SearchesASavedIndex) {
  ASSERT_EQ(lanewise({"similar", kFatbin, "--arch", "sm_90", "--save-index", "new.lwi"}).status, 0);
  const Json document = Json::parse(lanewise({"similar", "--index", "new.lwi", kFatbin, "--arch",
                                              "75", "--top", "2", "--json", "-"})
                                        .output);
  ASSERT_EQ(document.at("kernels").elements().size(), 5U);
  for (const Json& kernel : document.at("kernels").elements()) {
    ASSERT_EQ(kernel.at("neighbours").elements().size(), 2U);
    EXPECT_EQ(kernel.at("neighbours").at(0).at("name").string(), kernel.at("name").string());
    EXPECT_EQ(kernel.at("neighbours").at(0).at("architecture").count(), 90U);
  }
}

TEST_F(SimilarCommand, UsesTheFrequenciesOfProfiles) {
  write("spin.ptx", R"(.version 9.0
.target sm_80
.address_size 64
.entry spin(.param .u32 trips) {
  .reg .pred %p; .reg .b32 %r<2>;
  ld.param.u32 %r0, [trips];
AGAIN:
  mul.lo.u32 %r1, %r0, %r0;
  sub.u32 %r0, %r0, 1;
  setp.ne.u32 %p, %r0, 0;
  @%p bra AGAIN;
  ret;
})");
  for (const std::string trips : {"2", "12"}) {
    write("spin.toml",
          "source = 'spin.ptx'\nkernel = 'spin'\ngrid = [2]\nblock = [32]\n"
          "[[arguments]]\nname = 'trips'\ntype = 'u32'\nvalue = " +
              trips);
    const ProcessResult run = lanewise({"profile", "-o", trips + ".saved", "spin.toml"});
    ASSERT_EQ(run.status, 0) << run.errors;
  }
  const Json document =
      json_of({"similar", "2.saved", "12.saved", "--measure", "manhattan", "--clusters", "2"});
  EXPECT_EQ(document.at("kernels").at(0).at("frequencies").string(), "profiled");
  // The loop repeats with probabilities 1/2 and 11/12, and a warp runs 10 and 50 instructions.
  EXPECT_NEAR(document.at("distances").at(0).at(1).number(), 2 * (11.0 / 12 - 0.5), 1e-5);
  EXPECT_EQ(document.at("clusters").at(0).at("representative").count(), 1U);
  EXPECT_NEAR(document.at("clusters").at(0).at("share").number(), 50.0 / 60, 1e-5);
  const Json& loop = document.at("matches").at(0).at("regions").at(1);
  EXPECT_EQ(loop.at("kind").string(), "loop");
  // A block that only returns is no part of the graph.
  EXPECT_NEAR(loop.at("first").at("share").number(), 8.0 / 9, 1e-5);
}

TEST_F(SimilarCommand, RefusesBadUsage) {
  write("kept.ptx", "not PTX");
  const std::pair<std::string_view, const char*> refusals[] = {
      {"absent.cubin", "absent.cubin: error"},
      {"kept.ptx", "kept.ptx:1: error"},
      {"kept.ptx absent.cubin", "no kernel could be read"},
      {"kept.ptx --csv kept.ptx", "kept.ptx: error"},
      {"kept.ptx --measure hamming", "isorank"},
      {"kept.ptx --arch ampere", "sm_90"},
      {"kept.ptx --clusters 2 --threshold 0.1", "one of them"},
      {"kept.ptx --index kept.ptx", "not a Lanewise index"},
      {"kept.ptx --index other --match", "does not cluster"},
  };
  for (const auto& [words, message] : refusals) {
    std::vector<std::string> arguments{"similar"};
    for (const std::string_view word : split(words, ' ')) arguments.emplace_back(word);
    const ProcessResult run = lanewise(arguments);
    EXPECT_EQ(run.status, 2) << words;
    EXPECT_THAT(run.errors, HasSubstr(message)) << words;
  }
  EXPECT_EQ(contents("kept.ptx"), "not PTX");
}

}  // namespace
}  // namespace lanewise
